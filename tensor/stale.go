package tensor

// A goroutine that works for a traced function is not inside its scope, and cannot be told from an
// unrelated one. So while any cached trace is open, what leaves a Var or a run is stamped with the
// time, and ops pass the stamp on. A trace that captures a tensor stamped after it began refuses it.

// stamp returns the serial number of the latest read of a Var, made during a cached trace, that t depends on, or 0.
func (t *Tensor) stamp() uint64 {
	if t.origin == nil {
		return 0
	}
	return t.origin.stamp
}

// stamped returns t, which has no history and has just left a Var or a run.
func (t *Tensor) stamped() *Tensor {
	if !inCachedTrace.isOpen() {
		return t
	}
	return &Tensor{layout: t.layout, ref: t.ref, origin: &origin{stamp: serials.Add(1)}}
}

func stampedTree[T any](tree T) T {
	tensors := flatten(&tree).tensors
	if len(tensors) == 0 {
		return tree
	}
	for i, t := range tensors {
		tensors[i] = t.stamped()
	}
	return withTensors(tree, tensors)
}

// passStamp gives the new concrete tensors in out the latest stamp of in.
func passStamp(in, out []*Tensor) {
	var latest uint64
	for _, t := range in {
		latest = max(latest, t.stamp())
	}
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
	if tr.cached && t.stamp() > tr.serial {
		fail("a traced function uses a %v tensor that another goroutine took from a Var or a run meanwhile, which would happen only once: "+
			"use the Pass's Get on the function's own goroutine", t.layout.Type)
	}
}
