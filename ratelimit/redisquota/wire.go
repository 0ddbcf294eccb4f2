package redisquota

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/tally"
)

//go:embed quota.lua
var quotaSource string

var quotaScript = redis.NewScript(quotaSource)

// A request is what a node tells quota.lua. Numbers travel as little-endian
// doubles, which Lua reads and writes several times faster than decimals.
type request struct {
	rate, burst float64
	demand      float64 // units offered a second
	cost        float64 // of a typical call
	gap         float64 // seconds between calls
	want        float64 // tokens to hold ahead of need; zero asks for no lease
	spare       float64 // tokens given back
	most        float64 // the largest claim that the node has a use for
	had         float64 // the claim that it believes Redis to hold for it
	// What Redis last told the node: its time, or zero, and the tokens that it had.
	seenAt, seenLeft float64
	audit            bool // say whether Redis evicts keys
}

// A reply is quota.lua's answer. Shares are fractions of the rate.
type reply struct {
	truce    bool // stay on the fallback
	leased   bool
	claim    float64 // the share to fall back on
	drip     float64 // the share to use meanwhile
	extra    float64 // tokens towards want
	left     float64 // tokens still in Redis
	interval time.Duration
	life     time.Duration // of the drip
	pause    time.Duration // before asking again; zero if all was granted
	at       float64       // Redis's time, in Unix seconds
	evicting bool
	verdicts string // 'y' or 'n' for each cost
}

const (
	floatBytes = 8
	replyBytes = 11 * floatBytes
)

func (r *request) encode(seq uint64, batch []*waiter) []byte {
	head := [...]float64{
		float64(seq), r.rate, r.burst, r.demand, r.cost, r.gap, r.want, r.spare, r.most, r.had,
		r.seenAt, r.seenLeft, tally.OneIf(r.audit),
	}
	to := make([]byte, 0, (len(head)+len(batch))*floatBytes)
	for _, f := range head {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(f))
	}
	for _, w := range batch {
		to = binary.LittleEndian.AppendUint64(to, math.Float64bits(float64(w.cost)))
	}
	return to
}

func decodeReply(text string, costs int) (reply, error) {
	if len(text) < replyBytes {
		return reply{}, fmt.Errorf("the script's reply has only %d bytes", len(text))
	}
	float := func(i int) float64 {
		return math.Float64frombits(binary.LittleEndian.Uint64([]byte(text[i*floatBytes:][:floatBytes])))
	}
	r := reply{
		truce: float(0) != 0, leased: float(1) != 0, claim: float(2), drip: float(3), extra: float(4), left: float(5),
		interval: seconds(float(6)), life: seconds(float(7)), pause: seconds(float(8)),
		at: float(9), evicting: float(10) != 0, verdicts: text[replyBytes:],
	}
	if !r.truce && len(r.verdicts) != costs {
		return reply{}, fmt.Errorf("the script answered %d of %d calls", len(r.verdicts), costs)
	}
	return r, nil
}

// seconds converts to a Duration from zero to 32 years.
func seconds(s float64) time.Duration { return time.Duration(min(max(s, 0), 1e9) * 1e9) }
