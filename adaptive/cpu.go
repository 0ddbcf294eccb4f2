package adaptive

import (
	"runtime"

	"github.com/weir/weir"
)

// swampedRoom calls for each core keep swamped cores busy. Holding to that bounds
// a pile-up in the moments before the controller has the evidence to cut.
const swampedRoom = 8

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
