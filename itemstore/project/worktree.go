package project

import (
	"bytes"
	"context"
	"fmt"
	"os"
)

// inspectRealStore returns the location of a store outside a mock run, as the
// files on disk show it. In a linked git worktree, it selects one of two copies.
func (p *Project) inspectRealStore(ctx context.Context, name string) (storeLocation, error) {
	mainCopy, err := p.stores.inspectStore(name)
	if err != nil || p.linkedStores == nil {
		return mainCopy, err
	}
	linkedCopy, err := p.linkedStores.inspectStore(name)
	switch {
	case err != nil:
		return storeLocation{}, err
	case !linkedCopy.exists():
		return mainCopy, nil
	case !mainCopy.exists():
		return linkedCopy, nil
	}
	return selectWorktreeCopy(ctx, mainCopy, linkedCopy)
}

// selectWorktreeCopy chooses between two existing copies of a store, so that no
// uncommitted write is hidden.
func selectWorktreeCopy(ctx context.Context, mainCopy, linkedCopy storeLocation) (storeLocation, error) {
	mainPath, linkedPath := mainCopy.getFilePath(), linkedCopy.getFilePath()
	switch {
	case isCheckoutOf(ctx, linkedPath, linkedPath), haveSameContent(mainPath, linkedPath):
		return mainCopy, nil
	case isCheckoutOf(ctx, mainPath, linkedPath):
		return linkedCopy, nil
	case ctx.Err() != nil:
		return storeLocation{}, ctx.Err()
	}
	return storeLocation{}, fmt.Errorf("%w: store %q was written both in the main worktree (%s) and in this linked one (%s), or git cannot show otherwise; "+
		"choose with --worktree, %s or project.Worktree set to %q or %q, or import one copy into the other and delete it",
		ErrWorktree, mainCopy.name, mainPath, linkedPath, EnvWorktree, MainWorktree, LinkedWorktree)
}

func haveSameContent(firstPath, secondPath string) bool {
	firstInfo, firstErr := os.Stat(firstPath)
	secondInfo, secondErr := os.Stat(secondPath)
	if firstErr != nil || secondErr != nil || firstInfo.Size() != secondInfo.Size() {
		return false
	}
	if os.SameFile(firstInfo, secondInfo) {
		return true
	}
	first, firstErr := os.ReadFile(firstPath)
	second, secondErr := os.ReadFile(secondPath)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
