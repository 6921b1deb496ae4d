//go:build !linux

package redistest

import "os/exec"

func killWithParent(*exec.Cmd) {}
