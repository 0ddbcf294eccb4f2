// Package ratelimit limits how much is admitted over time, on one machine.
//
//   - [TokenBucket] allows a steady rate and short bursts, and suits most uses.
//   - [LeakyBucket] spaces calls evenly by making them wait.
//   - [FixedWindow] allows so much in each minute, hour or day of the clock.
//   - [SlidingWindow] allows so much in any stretch of that length.
//   - [Stock] allows so much in all.
//   - [LatencyRate] lowers its rate while calls are slow.
//
// Each is a [weir.Gate] that charges a call its Cost, in units of the caller's
// choosing, and refunds one that ends as [weir.Unused]. A refusal costs nothing
// and says when the call would pass. Calls that wait are served in order of
// arrival, and one that could not pass within MaxWait or before its deadline is
// refused at once. No gate has a goroutine or a timer of its own.
//
// [weir.Keyed] gives each user or route its own limit, and package redisquota
// shares one across a fleet.
package ratelimit
