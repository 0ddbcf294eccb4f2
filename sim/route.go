package sim

import "time"

// A Route is one kind of call: what a tier does when it is asked for Name.
type Route struct {
	// Name is the Route of its requests. No two routes have the same.
	Name string
	// Tier names the tier whose gates it passes. The default is the first.
	Tier string
	// Steps are taken in order. The call fails with the first that does.
	Steps []Step
}

// A Step is either work, with a Service time, or a Call to another route.
type Step struct {
	// Resource names what it works on. With none, the step only takes time.
	Resource string
	Service  []Class
	// Hold keeps a pool's worker until the route's last step has ended.
	Hold   bool
	Stream Stream

	// Call names a route that is called Times times (at least once), in turn or
	// AtOnce. Each call that fails is tried Retries more times. When one has failed
	// for good, the others are cancelled. If one was refused, the caller's permit
	// ends as [weir.Overload].
	Call    string
	Times   int
	AtOnce  bool
	Retries int
}

// A Stream sends a step's output as events while the work goes on. They reach
// the permits of its route and of those that called it. A stream keeps a pool's
// worker to its end; on shared workers its events slow down instead. One whose
// caller has gone stops at its next event. The zero Stream sends nothing.
type Stream struct {
	// Events is how many it sends. Or else it sends one for each Gap of its work,
	// as a language model does.
	Events int
	Gap    time.Duration
	// Lead is further work before the first event, such as reading a prompt.
	Lead []Class
	// Irregular puts the events at random times, like notifications.
	Irregular bool
}

// A Resource is something that routes share, such as a database's connections.
type Resource struct {
	Name string
	// Workers is how many calls it works on at once. With none it never fills.
	Workers int
	// Sharing and Contention are as in a [Tier].
	Sharing    bool
	Contention float64
}

// A Condition is how a Resource differs from its usual self during a phase.
type Condition struct {
	// Workers replaces its own number, unless zero.
	Workers int
	// Slower multiplies the work done on it, unless zero.
	Slower float64
	// Stalled, ErrorShare and ErrorKind are as in a [Backend].
	Stalled    bool
	ErrorShare float64
	ErrorKind  ErrorKind
}
