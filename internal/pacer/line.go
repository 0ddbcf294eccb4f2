package pacer

import "time"

// maxWaiting is as many calls as a limiter with backpressure holds by default.
const maxWaiting = 100_000

// A waiter is a call in line. Whoever takes it out for its turn closes ready.
type waiter struct {
	rank    int
	arrived time.Duration
	serial  uint64
	index   int
	epoch   uint64 // of its turn
	ready   chan struct{}
}

// A line is a heap of waiters: highest priority first, and then in order of arrival.
// A call that has to come back for another turn keeps its place.
type line []*waiter

func (l line) Len() int { return len(l) }

func (l line) Less(i, j int) bool {
	a, b := l[i], l[j]
	if a.rank != b.rank {
		return a.rank > b.rank
	}
	return a.arrived < b.arrived || a.arrived == b.arrived && a.serial < b.serial
}

func (l line) Swap(i, j int) {
	l[i], l[j] = l[j], l[i]
	l[i].index, l[j].index = i, j
}

func (l *line) Push(x any) {
	w := x.(*waiter)
	w.index = len(*l)
	*l = append(*l, w)
}

func (l *line) Pop() any {
	last := len(*l) - 1
	w := (*l)[last]
	(*l)[last], *l, w.index = nil, (*l)[:last], -1
	return w
}
