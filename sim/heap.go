package sim

// A heap orders values by a time or an amount of work. It is not container/heap,
// whose interfaces would allocate for every event.
type heap[K ~int64 | ~float64, V any] []heapItem[K, V]

type heapItem[K ~int64 | ~float64, V any] struct {
	key   K
	value V
}

func (h *heap[K, V]) push(key K, value V) {
	items := append(*h, heapItem[K, V]{})
	i := len(items) - 1
	for ; i > 0 && key < items[(i-1)/2].key; i = (i - 1) / 2 {
		items[i] = items[(i-1)/2]
	}
	items[i], *h = heapItem[K, V]{key, value}, items
}

func (h *heap[K, V]) pop() V {
	items := *h
	n := len(items) - 1
	least, last := items[0].value, items[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && items[child+1].key < items[child].key {
			child++
		}
		if last.key <= items[child].key {
			break
		}
		items[i] = items[child]
	}
	items[i], *h = last, items[:n]
	return least
}
