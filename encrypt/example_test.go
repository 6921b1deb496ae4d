package encrypt_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/encrypt"
	"github.com/agentstorage/agentstorage/mem"
)

func Example() {
	ctx := context.Background()
	keys, err := encrypt.NewKeyring(encrypt.GenerateKey()) // in production, from a secret manager
	if err != nil {
		log.Fatal(err)
	}
	stored := mem.New[string]()
	secure, err := agentstorage.WithTransform(stored, keys)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(secure.Append(ctx, "hello"))
	fmt.Println(secure.Read(ctx))

	_, err = stored.Read(ctx)
	fmt.Println(errors.Is(err, agentstorage.ErrEncrypted))
	// Output:
	// <nil>
	// [hello] <nil>
	// true
}
