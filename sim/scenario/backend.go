package scenario

import (
	"errors"
	"math"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/sim"
)

const (
	// usualSigma puts the P99 at 2.5 times the median, as in many real services.
	usualSigma = 0.4
	// z99 is the 99th percentile of the standard normal distribution.
	z99 = 2.3263
)

// A backend is the part of a tier that a phase can change.
type backend struct {
	Workers    int
	Service    []class
	Network    time.Duration
	Stalled    bool
	ErrorShare float64
	ErrorKind  sim.ErrorKind
}

func (b backend) isSet() bool {
	return b.Workers != 0 || b.Service != nil || b.Network != 0 || b.Stalled || b.ErrorShare != 0 || b.ErrorKind != 0
}

func (b backend) backend() sim.Backend {
	return sim.Backend{
		Workers: b.Workers, Service: classes(b.Service), Network: b.Network,
		Stalled: b.Stalled, ErrorShare: b.ErrorShare, ErrorKind: b.ErrorKind,
	}
}

// classes gives equal shares to a mix that is written with none.
func classes(written []class) (mix []sim.Class) {
	equal := !slices.ContainsFunc(written, func(c class) bool { return c.Share != 0 })
	for _, c := range written {
		if equal {
			c.Share = 1
		}
		mix = append(mix, sim.Class(c))
	}
	return mix
}

// A class is written as a mean, or as a mapping with a mean or two percentiles.
type class sim.Class

func (c *class) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		c.Sigma = usualSigma
		return spelling.DecodeNode(n, &c.Mean)
	}
	var written struct {
		Share          float64
		Mean, P50, P99 time.Duration
		Sigma          *float64
		Exponential    bool
	}
	if err := spelling.DecodeNode(n, &written); err != nil {
		return err
	}
	*c = class{Share: written.Share, Mean: written.Mean, Sigma: usualSigma, Exponential: written.Exponential}
	switch percentiles := written.P50 != 0 || written.P99 != 0; {
	case percentiles && (written.Mean != 0 || written.Sigma != nil || written.Exponential):
		return errors.New("give either p50 and p99, or a mean and its spread")
	case percentiles && (written.P50 <= 0 || written.P99 < written.P50 || written.P99/1000 > written.P50):
		return errors.New("give both p50 and p99, with p99 from 1 to 1,000 times p50")
	case percentiles:
		c.Sigma = math.Log(float64(written.P99)/float64(written.P50)) / z99
		c.Mean = time.Duration(float64(written.P50) * math.Exp(c.Sigma*c.Sigma/2))
	case written.Sigma != nil && written.Exponential:
		return errors.New("an exponential time has no sigma")
	case written.Sigma != nil:
		c.Sigma = *written.Sigma
	}
	return nil
}
