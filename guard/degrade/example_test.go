package degrade_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/degrade"
)

func personalPicks(context.Context) ([]string, error) { return []string{"oolong"}, nil }

func bestSellers() []string { return []string{"earl grey"} }

func Example() {
	ctx := context.Background()
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}

	controller, err := degrade.New(degrade.Config{
		Gate: limiter,
		Features: map[string]degrade.FeatureConfig{
			"recommendations": {Rank: 1},              // the first to go
			"reviews":         {Rank: 2},              // the next, if that was not enough
			"search":          {OffAt: degrade.Error}, // only while calls are being shed
		},
		OnChange: func(c degrade.Change) { slog.Warn("degradation", "change", c) },
	})
	if err != nil {
		log.Fatal(err)
	}
	recommendations, err := controller.Feature("recommendations")
	if err != nil {
		log.Fatal(err)
	}

	picks := degrade.Do(ctx, recommendations, personalPicks, bestSellers)
	fmt.Println(controller.Level(), picks)
	controller.Close()
	// Output: normal [oolong]
}
