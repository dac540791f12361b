package tensor

// A goroutine that works for a traced function is not inside its scope, and cannot be told from an
// unrelated one. So while any cached trace is open, what comes from a Var or a Stream is stamped with
// the time, and ops pass the stamp on. A trace that captures a tensor stamped after it began refuses it.

// stamp returns the serial number of the latest such read, made during a cached trace, that t depends on, or 0.
func (t *Tensor) stamp() uint64 {
	if t.origin == nil {
		return 0
	}
	return t.origin.stamp
}

// stamped returns t, which has no history and has just come from a Var or a Stream.
func (t *Tensor) stamped() *Tensor {
	if !inCachedTrace.isOpen() {
		return t
	}
	return &Tensor{layout: t.layout, ref: t.ref, origin: &origin{stamp: serials.Add(1)}}
}

// passStamp gives the new concrete tensors in out the latest stamp of in.
func passStamp(in, out []*Tensor) { setStamp(latestStamp(in), out) }

// stampResults stamps the results of a run of b on args, as its ops would have in an eager run.
func (b *binding) stampResults(args, results []*Tensor) {
	if len(b.vars) > 0 || b.keyInput >= 0 {
		setStamp(serials.Add(1), results)
	} else {
		setStamp(max(b.stamp, latestStamp(args)), results)
	}
}

func latestStamp(tensors []*Tensor) (latest uint64) {
	for _, t := range tensors {
		latest = max(latest, t.stamp())
	}
	return latest
}

func setStamp(latest uint64, out []*Tensor) {
	if latest == 0 {
		return
	}
	for _, t := range out {
		if t.origin == nil {
			t.origin = new(origin)
		}
		t.origin.stamp = latest
	}
}

// refuseStale fails if t, which tr captures, would freeze a Var's value into it.
func (tr *trace) refuseStale(t *Tensor) {
	if tr.stamp = max(tr.stamp, t.stamp()); tr.cached && tr.stamp > tr.serial {
		fail("a traced function uses a %v tensor that another goroutine took from a Var or a Stream meanwhile, which would happen only once: "+
			"use the Pass's Get on the function's own goroutine", t.layout.Type)
	}
}
