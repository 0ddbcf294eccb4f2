package weir

import (
	"context"

	"github.com/weir/weir/internal/check"
)

// Priority ranks calls. Under overload the lowest are shed first.
// Values beyond the named ones count as the nearest named one.
type Priority int8

// The priorities, from lowest to highest.
const (
	Sheddable Priority = iota - 1 // prefetching, batch jobs, warm-up
	Normal                        // the zero value
	High                          // a person is waiting
	Critical                      // checkout, login, control traffic
)

// NumPriorities is the number of priorities.
const NumPriorities = len(priorityNames)

var priorityNames = [...]string{"sheddable", "normal", "high", "critical"}

// Rank numbers the priorities from 0, for Sheddable, to index arrays with.
func (p Priority) Rank() int { return int(min(max(p, Sheddable), Critical) - Sheddable) }

func (p Priority) String() string { return priorityNames[p.Rank()] }

// MarshalText spells the priority's name in lower case.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a priority's name in any letter case.
func (p *Priority) UnmarshalText(text []byte) error {
	var rank uint8
	if err := check.ParseName(priorityNames[:], text, &rank); err != nil {
		return err
	}
	*p = Sheddable + Priority(rank)
	return nil
}

type priorityKey struct{}

// WithPriority returns a context whose calls have priority p. The HTTP and
// gRPC middleware read it, so a call's priority passes to the calls it makes.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityFrom returns the priority set by [WithPriority], or Normal.
func PriorityFrom(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}
