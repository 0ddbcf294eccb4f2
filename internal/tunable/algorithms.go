package tunable

import (
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/vegas"
)

func init() {
	spelling.Offer("algorithm", "vegas or {fixed: 8}", map[string]adaptive.Algorithm{
		"auto":     adaptive.Auto{},
		"aimd":     aimd.Algorithm{},
		"gradient": gradient.Algorithm{},
		"vegas":    vegas.Algorithm{},
		"fixed":    adaptive.Fixed(0),
	})
}
