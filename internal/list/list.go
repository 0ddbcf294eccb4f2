// Package list keeps items in order of arrival. Unlike container/list it does not
// allocate, as each item brings its own [Link].
package list

// A Link is an item's place in a [List].
type Link[T any] struct {
	older, newer *Link[T]
	item         *T
}

// Newer returns the item after, or nil.
func (k *Link[T]) Newer() *T { return k.newer.owner() }

func (k *Link[T]) owner() *T {
	if k == nil {
		return nil
	}
	return k.item
}

// A List is empty when zero.
type List[T any] struct {
	oldest, newest *Link[T]
	len            int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.len }

// Oldest returns the first item, or nil.
func (l *List[T]) Oldest() *T { return l.oldest.owner() }

// Newest returns the last item, or nil.
func (l *List[T]) Newest() *T { return l.newest.owner() }

// Push appends item, whose link k is in no list.
func (l *List[T]) Push(item *T, k *Link[T]) {
	if k.item, k.older = item, l.newest; k.older == nil {
		l.oldest = k
	} else {
		k.older.newer = k
	}
	l.newest = k
	l.len++
}

// Remove takes out the item whose link k is in l.
func (l *List[T]) Remove(k *Link[T]) {
	if k.older == nil {
		l.oldest = k.newer
	} else {
		k.older.newer = k.newer
	}
	if k.newer == nil {
		l.newest = k.older
	} else {
		k.newer.older = k.older
	}
	k.older, k.newer = nil, nil
	l.len--
}
