package adaptive

import (
	"runtime"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tally"
)

const (
	// swampedRoom calls for each core keep swamped cores busy. Holding to that bounds
	// a pile-up in the moments before the controller has the evidence to cut.
	swampedRoom = 8
	// leastWaiting calls keep a few cores over 90% busy at twice their capacity.
	leastWaiting = 2.3
	// Calls that a core serves at over cheapRate a second cost little more than refusals.
	cheapRate = 5000
	// With over waitingPerCore calls in flight and no queue, most wait for something
	// other than a core. The few that compute hold up the rest for a time slice or
	// two each, so it takes a mean wait of lumpyWait to keep the cores busy.
	waitingPerCore, lumpyWait = 3, 20 * time.Millisecond
)

// cores follows what the last few windows with refusals showed of the cores.
type cores struct{ share average }

func (c *cores) add(w Window, baseline time.Duration) {
	if w.Rejected > 0 && w.Admitted > 0 {
		waiting := baseline > harmless && w.throughput()*baseline.Seconds() > float64(waitingPerCore*runtime.GOMAXPROCS(0))
		c.share.add(tally.OneIf(w.busy && waiting), 1, 0)
	}
}

// lumpy reports whether the server runs out of cores although most of its calls
// only wait. Their queue then comes and goes by chance, however many are in flight.
func (c *cores) lumpy() bool { return c.share.value > 0.5 }

// busyFloor is the least limit to steer to while the cores are what is short.
// Refusals take the same cores, so a harmless wait is better.
func busyFloor(throughput float64, baseline time.Duration) float64 {
	wait := harmless / 2
	if throughput > cheapRate*float64(runtime.GOMAXPROCS(0)) {
		wait = harmless
	}
	return max(min(throughput*baseline.Seconds(), fewWorkers)+leastWaiting, throughput*wait.Seconds())
}

// noteCPU takes in a call's word on the cores. Only [Auto] and the rules within it
// act on that.
func (l *Limiter) noteCPU(cpu weir.CPU) {
	l.cpu, l.swampedRoom = cpu, 0
	if a, ok := l.control.controller.(*auto); ok && cpu == weir.CPUSwamped && !a.baseline.coupling.lumpy() {
		// Calls that wait for something other than a core come on top, with room to swing.
		cores := runtime.GOMAXPROCS(0)
		elsewhere := 2 * max(int(l.control.decision.calm)-2*cores, 0)
		l.swampedRoom = max(swampedRoom*cores+elsewhere, l.config.MinLimit)
		if l.swampedRoom < l.room {
			l.control.note(CauseSwamped)
			l.backlog = l.flight.active()
		}
	}
}

// usable is the room that the cores leave.
func (l *Limiter) usable() int {
	if l.swampedRoom > 0 {
		return min(l.room, l.swampedRoom)
	}
	return l.room
}
