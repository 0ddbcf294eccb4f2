package adaptive

import (
	"runtime"
	"time"

	"github.com/weir/weir"
)

const (
	// swampedRoom calls for each core keep swamped cores busy. Holding to that bounds
	// a pile-up in the moments before the controller has the evidence to cut.
	swampedRoom = 8
	// leastWaiting calls keep a few cores over 90% busy at twice their capacity.
	leastWaiting = 2.3
	// Calls that a core serves at over cheapRate a second cost little more than refusals.
	cheapRate = 5000
)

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
	if _, ok := l.control.controller.(*auto); ok && cpu == weir.CPUSwamped {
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
