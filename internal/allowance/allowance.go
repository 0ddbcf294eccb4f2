// Package allowance keeps the accounts of package budget: what a request has
// left, and what it has lent to the services that it is calling.
//
// Units only move. Each is held by one account, spent, or lost with an answer
// that never came, so a whole call tree spends no more than its root was given.
package allowance

import (
	"context"
	"strconv"
	"sync"
)

// Header carries a loan to the callee, and what is left of it back. It is in
// lower case, as gRPC needs.
const Header = "weir-budget"

// Max is the largest allowance.
const Max = 1_000_000_000

// An Account is one request's allowance. It is safe for concurrent use.
type Account struct {
	mu    sync.Mutex
	left  int
	loans int // that are out
}

// A holding is an account as one context sees it.
type holding struct {
	account *Account
	share   int // what each call may take, with its cost; zero if that is not fixed
}

type key struct{}

// Open returns a context with a new account of n units, and that account.
func Open(ctx context.Context, n int) (context.Context, *Account) {
	a := &Account{left: min(max(n, 0), Max)}
	return context.WithValue(ctx, key{}, holding{account: a}), a
}

// From returns ctx's account, or nil.
func From(ctx context.Context) *Account {
	h, _ := ctx.Value(key{}).(holding)
	return h.account
}

// Split returns a context in which each call takes one of n equal parts of what
// is left now.
func Split(ctx context.Context, n int) context.Context {
	a := From(ctx)
	if a == nil {
		return ctx
	}
	return context.WithValue(ctx, key{}, holding{a, max(1, a.Left()/max(1, n))})
}

// Left is what is neither spent nor lent.
func (a *Account) Left() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.left
}

// Spend takes n units, if there are that many.
func (a *Account) Spend(n int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.left < n {
		return false
	}
	a.left -= n
	return true
}

// Refund puts back n units that were spent.
func (a *Account) Refund(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.left += n
}

// Take takes n units, or as many as there are, and returns how many.
func (a *Account) Take(n int) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	n = min(max(n, 0), a.left)
	a.left -= n
	return n
}

// Close empties the account, and returns what it held as the value of Header.
func (a *Account) Close() string { return strconv.Itoa(a.Take(Max)) }

// Accept returns the allowance of a request whose Header has the given values,
// and whether the caller expects to hear what is left. own is for a request that
// brings none, and caps that of an untrusted caller.
func Accept(values []string, own int, trusted bool) (n int, lent bool) {
	n, lent = parse(values)
	switch {
	case !lent:
		return own, false
	case trusted:
		return n, true
	default:
		return min(n, own), true
	}
}

func parse(values []string) (int, bool) {
	if len(values) == 0 {
		return 0, false
	}
	n, err := strconv.ParseUint(values[0], 10, 64)
	return int(min(n, Max)), err == nil
}

// A Loan is the part of an allowance that goes with one call.
type Loan struct {
	account *Account
	amount  int
}

// Lend makes a loan for a call that has paid its cost of one unit. ctx must have
// an account.
//
// Unless [Split] has fixed the share, the k'th loan to be out at once is a 2k'th
// of what is left. So a lone call can go deep, and there is still something left
// for a retry or for parallel calls that have yet to start.
func Lend(ctx context.Context) Loan {
	h := ctx.Value(key{}).(holding)
	a := h.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.loans++
	amount := (a.left + 1) / (2 * a.loans)
	if h.share > 0 {
		amount = min(a.left, h.share-1)
	}
	a.left -= amount
	return Loan{a, amount}
}

// String is the value of Header.
func (l Loan) String() string { return strconv.Itoa(l.amount) }

// Settle ends the loan, once, given the values of Header in the answer. With none,
// an orderly answer comes from a callee that keeps no accounts and has spent
// nothing, while after a failure it may have spent all.
func (l Loan) Settle(values []string, orderly bool) {
	back, reported := parse(values)
	if !reported && orderly {
		back = l.amount
	}
	l.account.mu.Lock()
	defer l.account.mu.Unlock()
	l.account.loans--
	l.account.left += min(back, l.amount)
}
