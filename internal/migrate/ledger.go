package migrate

import (
	"sync/atomic"

	"github.com/lintel/lintel/internal/bpf"
)

// Relaxation returns the one relaxation that a1acadb keeps in the ledger itself. until is 0 if there is none.
func Relaxation(ledger *bpf.CLedger) (rule, until uint64) {
	return atomic.LoadUint64(&ledger.RelaxedRule), atomic.LoadUint64(&ledger.RelaxedUntil)
}

// EndRelaxation ends it for an install of that release, which goes by it for as long as it enforces.
func EndRelaxation(ledger *bpf.CLedger) { atomic.StoreUint64(&ledger.RelaxedUntil, 0) }
