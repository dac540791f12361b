package recycle

// A habit is how long one shard's leases on a result have lately been wanted for. Ages are on the shard's clock.
type habit struct {
	*result
	// The greatest ages at which one was read, in the period that ends at until and in the one before.
	longest, previous, until int64
	// credit pays for rare late reads, such as by a goroutine that was preempted, which are then no reason to change.
	credit int
}

// These bound the share of ops that run twice.
const (
	memorySpan   = 8  // a period lasts for so many lifetimes
	creditPerOp  = 32 // and each result earns 1
	maxCreditOps = 64
)

// habitIn returns r's habit in a shard, whose lock the caller holds.
func (r *result) habitIn(shard int) *habit {
	if r.habits[shard] == nil {
		// Until more is known, a result is safe for a few ops.
		r.habits[shard] = &habit{result: r, longest: 4 * int64(r.bytes)}
	}
	return r.habits[shard]
}

func (h *habit) earn() { h.credit = min(h.credit+1, creditPerOp*maxCreditOps) }

// lifetime returns the age at which a lease is taken to be dead.
func (h *habit) lifetime(now int64) int64 {
	if now >= h.until {
		h.previous, h.longest = h.longest, 0
		h.until = now + memorySpan*max(h.previous, int64(h.bytes))
	}
	// Half as long again allows for loops whose rounds differ a little.
	return max(h.longest, h.previous) * 3 / 2
}

// observe learns from a read of a lease that would take so many ops to compute again.
func (h *habit) observe(age, now int64, ops int) {
	if age > h.lifetime(now) {
		if price := creditPerOp * ops; h.credit >= price {
			h.credit -= price
			return
		}
		h.until = now + memorySpan*max(age, int64(h.bytes))
	}
	h.longest = max(h.longest, age)
}
