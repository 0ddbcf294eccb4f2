package adaptive

import (
	"github.com/weir/weir"
	"github.com/weir/weir/internal/target"
)

// Why the built-in algorithms move a limit.
const (
	CauseOverdue   weir.Cause = "overdue"   // calls are piling up unfinished
	CauseSwamped   weir.Cause = "swamped"   // calls are piling up for the cores
	CauseOverload  weir.Cause = "overload"  // calls timed out or were pushed back
	CauseLatency   weir.Cause = "latency"   // latency is above the baseline
	CauseRoom      weir.Cause = "room"      // latency leaves room for more
	CauseProbe     weir.Cause = "probe"     // a dip to measure the baseline
	CauseRecovered weir.Cause = "recovered" // the overload has gone
)

// Why a [Target] moves it.
const (
	CauseTargetBreach      = target.Breach      // "target_breach": it has been halved
	CauseTargetNear        = target.Near        // "target_near": latency is close to the target
	CauseTargetRecovery    = target.Recovery    // "target_recovery": it is growing back
	CauseTargetUnreachable = target.Unreachable // "target_unreachable": cuts do not help
)

// Why it moves otherwise.
const (
	CauseUpdate   weir.Cause = "update"             // the Config has changed
	CausePanicked weir.Cause = "algorithm_panicked" // it stays, as the algorithm gave no answer

	causeStart weir.Cause = "start"
	causeOther weir.Cause = "other"
)
