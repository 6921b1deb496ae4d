package rediskv

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrNotDurable is the error of a write to a server that could lose it: one
// without the append-only file, or one that evicts keys. The error's text has
// the command that fixes the server. Reads are not refused.
var ErrNotDurable = errors.New("the Redis server would lose acknowledged writes")

// translateDurabilityError turns a script's refusal into ErrNotDurable, and
// returns any other error as it is.
func (b *Backend) translateDurabilityError(err error) error {
	if !redis.HasErrorPrefix(err, "NOTDURABLE") {
		return err
	}
	_, settings, _ := strings.Cut(err.Error(), "NOTDURABLE")
	var problems, commands []string
	alternative := "add durability=none to the URL (the option rediskv.NoDurability) to accept the loss"
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		problem, safeValue := name+" is "+value, "noeviction"
		if name == "appendonly" {
			safeValue = "yes"
		}
		if name == "appendonly" && b.durability == durabilityReplica {
			problem += " and no replica is online"
		} else if name == "appendonly" {
			alternative += ", or durability=replica to rely on replicas"
		}
		problems = append(problems, problem)
		commands = append(commands, fmt.Sprintf("%s config set %s %s", b.formatCLICommand(), name, safeValue))
	}
	return fmt.Errorf("%w: %s. Run `%s` and put the same in the configuration of each server; or %s",
		ErrNotDurable, strings.Join(problems, ", and "), strings.Join(commands, " && "), alternative)
}

// formatCLICommand returns redis-cli with the arguments that reach the server.
func (b *Backend) formatCLICommand() string {
	command := "redis-cli"
	switch client := b.client.(type) {
	case *redis.ClusterClient:
		if addresses := client.Options().Addrs; len(addresses) > 0 {
			command += " --cluster call " + quoteForShell(addresses[0])
		}
	case *redis.Client:
		options := client.Options()
		if options.Network == "unix" {
			return command + " -s " + quoteForShell(options.Addr)
		}
		host, port, err := net.SplitHostPort(options.Addr)
		if err == nil && host != "localhost" && host != "127.0.0.1" {
			command += " -h " + quoteForShell(host)
		}
		if err == nil && port != "6379" {
			command += " -p " + quoteForShell(port)
		}
		if options.TLSConfig != nil {
			command += " --tls"
		}
		if options.Username != "" {
			command += " --user " + quoteForShell(options.Username)
		}
		if options.Password != "" {
			command += " --askpass"
		}
	}
	return command
}

func quoteForShell(word string) string {
	const safeCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/"
	if strings.Trim(word, safeCharacters) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
