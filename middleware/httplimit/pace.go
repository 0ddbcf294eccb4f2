package httplimit

import (
	"sync"
	"time"

	"github.com/weir/weir"
)

const (
	// A call is no latency sample if its peer took up more than one part in
	// peerShare of it, which is less than the rise that a limiter acts on.
	peerShare = 5
	// peerNoise is what reads and writes may take without anybody being slow.
	peerNoise = time.Millisecond
)

// pacedByPeer reports whether a call that took so long, and spent waited of that
// on its peer, says more about the peer than about the backend.
func pacedByPeer(waited, took time.Duration) bool {
	return waited > max(peerNoise, took/peerShare)
}

// A pace times a request's waits for its client, and gives the slot back once
// they add up to patience or a flushed response has gone on for that long. Reads
// and writes may overlap.
type pace struct {
	permit   weir.Permit
	patience time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	waits   int           // reads and writes under way
	since   time.Time     // when the first of them began
	waited  time.Duration // before since
	flushed time.Time
	ended   bool
}

// wait notes the start of a read or write, and resume its end.
func (p *pace) wait() *pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits++; p.waits == 1 && !p.ended {
		p.since = time.Now()
		p.arm()
	}
	return p
}

func (p *pace) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits--; p.waits == 0 && !p.ended {
		p.waited += time.Since(p.since)
	}
}

// flush notes a flush, and reports whether it is the first.
func (p *pace) flush() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended || !p.flushed.IsZero() {
		return false
	}
	p.flushed = time.Now()
	p.arm()
	return true
}

// arm starts the timer unless it is running. It may fire early but never late,
// so a busy call need not touch it.
func (p *pace) arm() {
	if p.timer == nil {
		p.timer = time.AfterFunc(p.patience-p.spent(), p.check)
	}
}

func (p *pace) check() {
	p.mu.Lock()
	p.timer = nil
	overdue := p.spent() >= p.patience
	if !overdue && !p.ended && (p.waits > 0 || !p.flushed.IsZero()) {
		p.arm()
	}
	p.mu.Unlock()
	if overdue {
		p.giveUp()
	}
}

// spent is how much patience the call has used up.
func (p *pace) spent() time.Duration {
	if p.flushed.IsZero() {
		return p.waitedSoFar()
	}
	return max(p.waitedSoFar(), time.Since(p.flushed))
}

func (p *pace) waitedSoFar() time.Duration {
	if p.waits == 0 {
		return p.waited
	}
	return p.waited + time.Since(p.since)
}

// giveUp frees the slot of a call that has turned out to be a stream.
func (p *pace) giveUp() {
	if !p.stop(forever) {
		p.permit.Done(weir.Ignore)
	}
}

// forever is a length of call beside which no wait matters.
const forever = time.Duration(1<<63 - 1)

// stop ends the timing of a call that took so long. It reports whether the call
// had been given up or was paced by its client.
func (p *pace) stop(took time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return true
	}
	p.ended = true
	if p.timer != nil {
		p.timer.Stop()
	}
	return pacedByPeer(p.waitedSoFar(), took)
}
