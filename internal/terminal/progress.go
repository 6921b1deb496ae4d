package terminal

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const redrawInterval = 250 * time.Millisecond

// Progress is a one-line progress indicator. It appears only on a terminal,
// and only if the work outlasts redrawInterval. It is safe for concurrent use.
type Progress struct {
	label, noun string
	count       atomic.Int64
	stop        func()
}

// StartProgress shows label on w until Stop, followed by the [FormatCount] of noun.
// An empty noun counts bytes.
func StartProgress(w io.Writer, label, noun string) *Progress {
	p := &Progress{label: EscapeText(label), noun: noun, stop: func() {}}
	if IsTerminal(w) {
		p.startDrawing(w, time.Tick(redrawInterval))
	}
	return p
}

func (p *Progress) startDrawing(w io.Writer, ticks <-chan time.Time) {
	startTime, quit := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		// Spaces erase the line on any console.
		drawnWidth := 0
		for {
			select {
			case now := <-ticks:
				line := p.formatLine(now.Sub(startTime))
				if terminalWidth := Width(w); terminalWidth > 1 {
					line = truncate(line, terminalWidth-1)
				}
				fmt.Fprintf(w, "\r%s%*s", line, max(drawnWidth-displayWidth(line), 0), "")
				drawnWidth = max(drawnWidth, displayWidth(line))
			case <-quit:
				if drawnWidth > 0 {
					fmt.Fprintf(w, "\r%*s\r", drawnWidth, "")
				}
				return
			}
		}
	})
	p.stop = sync.OnceFunc(func() { close(quit); drawing.Wait() })
}

func (p *Progress) formatLine(elapsed time.Duration) string {
	line := p.label + "…"
	if n := p.count.Load(); n > 0 && p.noun == "" {
		line += " " + FormatBytes(n)
	} else if n > 0 {
		line += " " + FormatCount(n, p.noun)
	}
	return fmt.Sprintf("%s (%v)", line, elapsed.Truncate(time.Second))
}

// Add increases the count by n.
func (p *Progress) Add(n int) { p.count.Add(int64(n)) }

// Write counts bytes, for io.TeeReader and io.MultiWriter.
func (p *Progress) Write(b []byte) (int, error) {
	p.Add(len(b))
	return len(b), nil
}

// Stop erases the line. It may be called again.
func (p *Progress) Stop() { p.stop() }

// Count returns the sum of the calls to Add.
func (p *Progress) Count() int64 { return p.count.Load() }
