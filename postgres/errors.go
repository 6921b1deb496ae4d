package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/agentstorage/agentstorage"
	"github.com/agentstorage/agentstorage/internal/base"
)

// SQLSTATE codes and classes, from the appendix "PostgreSQL Error Codes".
const (
	classConnectionException  = "08"
	classInvalidAuthorization = "28"
	classOperatorIntervention = "57P"
	codeInvalidText           = "22P02"
	codeReadOnlyTransaction   = "25006"
	codeDeadlockDetected      = "40P01"
	codeInsufficientPrivilege = "42501"
	codeTooManyConnections    = "53300"
	codeLockNotAvailable      = "55P03"
	codeDataCorrupted         = "XX001"
	codeIndexCorrupted        = "XX002"
)

var (
	errStandby  = errors.New("the server is a standby, whose reads can be stale; connect to the primary")
	errReadOnly = fmt.Errorf("%w: the catalog was opened with ReadOnly", fs.ErrPermission)
)

// An unavailableError is a failure to reach the primary. Another connection may succeed.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

func isUnavailable(err error) bool {
	_, ok := errors.AsType[unavailableError](err)
	return ok
}

// markIfDisconnected marks err as an unavailableError if it closed conn.
func markIfDisconnected(conn *pgx.Conn, err error) error {
	if err != nil && conn.IsClosed() {
		return unavailableError{err}
	}
	return err
}

// isTransientConnectError is false for a refusal that a retry would repeat,
// such as a wrong password.
func isTransientConnectError(err error) bool {
	if _, isConnectError := errors.AsType[*pgconn.ConnectError](err); !isConnectError {
		return false
	}
	code := getSQLState(err)
	return code == "" || code == codeTooManyConnections ||
		strings.HasPrefix(code, classOperatorIntervention) || strings.HasPrefix(code, classConnectionException)
}

// getSQLState returns the code of an error from the server, or "".
func getSQLState(err error) string {
	if serverError, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverError.Code
	}
	return ""
}

// translateError adds the contract's sentinel to an error from pgx.
func translateError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	var sentinel error
	switch code := getSQLState(err); {
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		sentinel = ctx.Err()
	case code == codeLockNotAvailable:
		return fmt.Errorf("%w: another transaction held the lock for longer than LockTimeout: %w", agentstorage.ErrLocked, err)
	case code == codeDeadlockDetected:
		return fmt.Errorf("%w: transactions locked logs in different orders; roll back and retry: %w", agentstorage.ErrLocked, err)
	case code == codeInsufficientPrivilege, code == codeReadOnlyTransaction, strings.HasPrefix(code, classInvalidAuthorization):
		sentinel = fs.ErrPermission
	case code == codeDataCorrupted, code == codeIndexCorrupted:
		sentinel = agentstorage.ErrCorrupt
	case errors.Is(err, pgx.ErrTxClosed), errors.Is(err, puddle.ErrClosedPool):
		sentinel = agentstorage.ErrClosed
	default:
		return err
	}
	return fmt.Errorf("%w: %w", sentinel, err)
}

// An unknownOutcomeError is a COMMIT that was sent and not answered.
type unknownOutcomeError struct{ cause error }

func (e unknownOutcomeError) Error() string {
	return fmt.Sprintf("%v: %v", agentstorage.ErrOutcomeUnknown, e.cause)
}

func (e unknownOutcomeError) Unwrap() []error {
	return []error{agentstorage.ErrOutcomeUnknown, base.MaskRetryable(e.cause)}
}

// cutUnknownOutcome returns the cause of an unknownOutcomeError, or err itself.
func cutUnknownOutcome(err error) (cause error, isUnknown bool) { //nolint:revive // the error is the subject, as in strings.Cut
	if unknown, ok := errors.AsType[unknownOutcomeError](err); ok {
		return unknown.cause, true
	}
	return err, false
}
