package ratelimit

import "time"

// slack is a share of a token that covers floating-point error.
const slack = 1e-9

// A bucket is the meter of the token and leaky buckets. A cost above the plan's
// size passes when the bucket is full, and delays the calls after it.
//
// Warm-up follows Guava's SmoothWarmingUp with a cold factor of 3. Each unit
// admitted adds to warmth, and each token that overflows takes from it. A unit
// costs three tokens when cold, falling evenly to one at half of full warmth.
type bucket struct {
	spent  float64 // tokens missing from a full bucket
	warmth float64
}

func fullWarmth(p *plan) float64 { return p.rate * p.warmUp.Seconds() }

// price is the tokens that n units cost, starting from the given warmth.
func price(p *plan, warmth, n float64) float64 {
	if p.warmUp == 0 {
		return n
	}
	ramp := fullWarmth(p) / 2
	before, after := max(ramp-warmth, 0), max(ramp-warmth-n, 0)
	return n + (before-after)*(before+after)/ramp
}

func (b *bucket) advance(p *plan, from, to time.Duration) {
	if b.spent -= float64(to-from) * (p.rate * 1e-9); b.spent < 0 {
		if b.warmth += b.spent; b.warmth < 0 {
			b.warmth = 0
		}
		b.spent = 0
	}
}

// room is how far spent may have risen for cost to pass.
func room(p *plan, cost int64) float64 { return float64(max(p.size-cost, 0)) }

func (b *bucket) take(p *plan, _ time.Duration, cost int64) bool {
	if b.spent > room(p, cost)+slack {
		return false
	}
	if p.warmUp == 0 {
		b.spent += float64(cost)
		return true
	}
	b.spent += price(p, b.warmth, float64(cost))
	b.warmth = min(b.warmth+float64(cost), fullWarmth(p))
	return true
}

func (b *bucket) delay(p *plan, _ time.Duration, queued, cost int64) time.Duration {
	return seconds((b.spent + price(p, b.warmth, float64(queued)) - room(p, cost) - slack/2) / p.rate)
}

func (b *bucket) refund(p *plan, now, takenAt time.Duration, cost int64) {
	b.warmth = max(b.warmth-float64(cost), 0)
	paid := price(p, b.warmth, float64(cost))
	// Tokens that have had time to grow back are not given twice.
	outstanding := room(p, cost) + paid - (now-takenAt).Seconds()*p.rate
	if b.spent -= max(min(paid, outstanding), 0); b.spent < slack {
		b.spent = 0
	}
}

// replan keeps the tokens in hand, as far as they fit, and the share of warmth.
func (b *bucket) replan(old, p *plan, _ time.Duration) {
	b.spent = max(b.spent+float64(p.size-old.size), 0)
	share := 1.0
	if old.warmUp > 0 {
		share = b.warmth / fullWarmth(old)
	}
	b.warmth = share * fullWarmth(p)
}

func (b *bucket) used() float64 { return b.spent }
