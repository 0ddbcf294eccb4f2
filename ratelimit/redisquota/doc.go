// Package redisquota shares one limit among a fleet, through Redis.
//
// A [Quota] is a rate. Busy nodes lease their share of it ahead of need, so their
// calls do not wait on the network, and carry on at that share while Redis is
// away. A [Stock] is a finite count that is never oversold, and so refuses while
// Redis is away. Both are [weir.Gate]s, for a standalone Redis or a Cluster.
//
// No call waits longer than the gate's Timeout, whatever the client's options,
// and a request that the client sends twice is charged once. Redis's clock is the
// only one that nodes share.
package redisquota
