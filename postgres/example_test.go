package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/agentstorage/agentstorage/logset"
	"github.com/agentstorage/agentstorage/postgres"
)

// A set of conversations on the service's own pool.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	catalog, err := postgres.New(ctx, pool, postgres.Prefix("chats"))
	if err != nil {
		log.Panic(err)
	}
	defer catalog.Close()
	set, err := logset.New[string](catalog)
	if err != nil {
		log.Panic(err)
	}
	defer set.Close()

	chat, err := set.Log("user-7/chat-42")
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(chat.Append(ctx, "hello"))
}

// An order and the message that confirms it commit together.
func ExampleLogInTx() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	catalog, err := postgres.New(ctx, pool, postgres.Prefix("chats"))
	if err != nil {
		log.Panic(err)
	}
	defer catalog.Close()

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE orders SET status = 'refunded' WHERE id = 7`); err != nil {
			return err
		}
		chat, err := postgres.LogInTx[string](catalog, tx, "user-7/chat-42")
		if err != nil {
			return err
		}
		return chat.Append(ctx, "Order 7 is refunded.")
	})
	fmt.Println(err)
}

// A migration tool can run the script in place of New.
func ExampleSchema() {
	for line := range strings.Lines(postgres.Schema()) {
		if strings.HasPrefix(line, "CREATE TABLE") {
			fmt.Println(strings.Fields(line)[2])
		}
	}
	// Output:
	// agentstorage_schema
	// agentstorage_logs
	// agentstorage_entries
	// agentstorage_staged
}
