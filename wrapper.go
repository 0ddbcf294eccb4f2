package weir

import "iter"

// A Wrapper is a gate that passes calls on to another. With Unwrap, a gate of
// your own stays out of the way: metrics, the admin handler and middleware find
// what is inside it. One that wraps several gates returns their [Chain].
type Wrapper interface {
	Gate
	Unwrap() Gate
}

// Parts yields the gates that a call to g meets, in order, looking through every
// [Chain] and [Wrapper]. A [Keyed] is one part, whatever it holds.
func Parts(g Gate) iter.Seq[Gate] {
	return func(yield func(Gate) bool) {
		walk(g, func(g Gate) (enter, more bool) {
			switch g := g.(type) {
			case *chain, Wrapper:
				return true, true
			case keyHolder:
				return false, yield(g.keyed())
			}
			return false, yield(g)
		})
	}
}

// Find yields each gate of type T that g is or holds, looking through every
// [Chain], [Wrapper] and [Keyed], but not into a gate that it yields. T may be an
// interface.
//
//	for limiter := range weir.Find[*adaptive.Limiter](gate) { ... }
func Find[T any](g Gate) iter.Seq[T] {
	return func(yield func(T) bool) {
		walk(g, func(g Gate) (enter, more bool) {
			found, ok := g.(T)
			return !ok, !ok || yield(found)
		})
	}
}

// A keyHolder is a Keyed, or a type that embeds one.
type keyHolder interface{ keyed() *Keyed }

func (k *Keyed) keyed() *Keyed { return k }

// walk visits g and, if visit says to enter it, the gates inside. It reports
// whether visit wants more.
func walk(g Gate, visit func(Gate) (enter, more bool)) bool {
	if enter, more := visit(g); !enter || !more {
		return more
	}
	switch g := g.(type) {
	case *chain:
		return walk(g.outer, visit) && walk(g.inner, visit)
	case Wrapper:
		return walk(g.Unwrap(), visit)
	case *Keyed:
		for _, inner := range g.All() {
			if !walk(inner, visit) {
				return false
			}
		}
	case keyHolder:
		return walk(g.keyed(), visit)
	}
	return true
}

// as returns the outermost of g and the gates that it wraps that is a T.
func as[T any](g Gate) (T, bool) {
	for {
		found, ok := g.(T)
		w, wraps := g.(Wrapper)
		if ok || !wraps {
			return found, ok
		}
		g = w.Unwrap()
	}
}
