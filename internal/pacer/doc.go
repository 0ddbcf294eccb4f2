// Package pacer finds the rate at which an API accepts calls, and keeps a client
// to it. It goes by the API's refusals (429), and by its headers if it sends any.
//
// A [Host] decides which of an API's endpoints share a quota, and has a pacer for
// each quota. A pacer gives out turns, and passes the answers to its parts:
//
//	suspicion  are the refusals those of a quota?
//	search     what rate does the quota allow?
//	promise    has the API said when to come back, and is that true?
//	stated     what rate do its headers give?
//	journal    puts the answers back in the order of sending
//	line       who is next?
//
// A run is a series of refusals with no accepted call between them. A blackout is
// a long one, as at the end of a quota's window.
package pacer
