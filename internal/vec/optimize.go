package vec

import "slices"

// optimize returns f's instructions without dead code and needless moves, and with loads folded
// into their users where the target allows.
func (f *Func) optimize() []instr {
	code := slices.Clone(f.code)
	f.dropDead(code)
	uses := make([]int32, len(f.values))
	for i := range code {
		for _, x := range code[i].arg {
			uses[x]++
		}
	}
	f.coalesce(code, uses)
	if f.target.memoryOperands {
		f.foldLoads(code, uses)
	}
	if f.target.laneFactors {
		f.narrowSplats(code, uses)
	}
	return slices.DeleteFunc(code, func(in instr) bool { return in.op == opNone })
}

// dropDead clears the instructions that no store depends on.
func (f *Func) dropDead(code []instr) {
	live := make([]bool, len(f.values))
	live[0] = true // stores and branches have no result
	for again := true; again; {
		again = false
		for i := len(code) - 1; i >= 0; i-- {
			if in := &code[i]; live[in.dst] || in.op == opRepeat {
				for _, x := range in.arg {
					// A variable may be set further down, in a loop.
					again = again || !live[x] && f.values[x].mutable
					live[x] = true
				}
			}
		}
	}
	for i := range code {
		if !live[code[i].dst] {
			code[i] = instr{}
		}
	}
}

// coalesce turns "x = op; v = x" into "v = op", where nothing between the two needs v's old value
// and nothing after them needs x.
func (f *Func) coalesce(code []instr, uses []int32) {
	touched := make([]int32, len(f.values)) // the last instruction that read or wrote each value
	block := int32(-1)                      // the last branch
	for i := range code {
		in := &code[i]
		if in.op.branches() {
			block = int32(i)
		}
		if x := in.arg[0]; in.op == opMove && f.values[in.dst].mutable {
			v := &f.values[x]
			if !v.mutable && v.pattern == notConstant && v.def > block && touched[in.dst] <= v.def &&
				rename(code[v.def+1:i], x, in.dst, uses[x]-1) {
				code[v.def].dst, touched[in.dst] = in.dst, int32(i)
				*in = instr{}
				continue
			}
		}
		touched[in.dst] = int32(i)
		for _, x := range in.arg {
			touched[x] = int32(i)
		}
	}
}

// rename replaces the operand from with to, if code has all n uses of it.
func rename(code []instr, from, to id, n int32) bool {
	if n == 0 {
		return true
	}
	var found []*id
	for i := range code {
		for j := range code[i].arg {
			if code[i].arg[j] == from {
				found = append(found, &code[i].arg[j])
			}
		}
	}
	if len(found) != int(n) {
		return false
	}
	for _, x := range found {
		*x = to
	}
	return true
}

// foldLoads makes memory operands of the loads that have one use.
func (f *Func) foldLoads(code []instr, uses []int32) {
	written := make([]int32, len(f.values)) // the last instruction that wrote each value
	barrier := int32(-1)                    // the last store or branch
	for i := range code {
		in := &code[i]
		for j, x := range in.arg[:base] {
			v := &f.values[x]
			if x == 0 || uses[x] != 1 || v.mutable || v.pattern != notConstant || v.def <= barrier {
				continue
			}
			load := &code[v.def]
			if load.op != opLoad || written[load.arg[base]] > v.def || !f.foldable(load, in) {
				continue
			}
			if j == 0 && in.op.commutes() {
				in.arg[0], in.arg[1], j = in.arg[1], x, 1
			}
			if f.target.readsMemory(in.op, j) {
				in.arg[j], in.arg[base], in.folded = 0, load.arg[base], uint8(j+1)
				in.size, in.offset, in.step = load.size, load.offset, load.step
				*load = instr{}
				break
			}
		}
		written[in.dst] = int32(i)
		if in.op == opStore || in.op.branches() {
			barrier = int32(i)
		}
	}
}

// foldable reports whether user would read just the bytes that load does.
func (f *Func) foldable(load, user *instr) bool {
	whole := load.dense() && int(load.n) == f.Lanes()
	if user.op.resizes() {
		return whole
	}
	return int(load.size) == f.width && (whole || load.step == 0 && f.target.maskRegs)
}

// narrowSplats loads only one lane of each splat that is no more than a factor of fused multiply-adds.
// That load is cheaper, and has an offset of its own.
func (f *Func) narrowSplats(code []instr, uses []int32) {
	isSplat := func(x id) bool {
		v := &f.values[x]
		load := &code[v.def]
		return !v.mutable && v.pattern == notConstant && load.op == opLoad && load.step == 0 && int(load.size) == f.width
	}
	asFactor := make([]int32, len(f.values))
	for i := range code {
		if in := &code[i]; in.op.fused() {
			if !isSplat(in.arg[1]) && isSplat(in.arg[0]) {
				in.arg[0], in.arg[1] = in.arg[1], in.arg[0]
			}
			if isSplat(in.arg[1]) {
				asFactor[in.arg[1]]++
			}
		}
	}
	for i := range code {
		if in := &code[i]; in.op == opLoad && asFactor[in.dst] == uses[in.dst] {
			in.n, in.step = 1, int64(in.size)
		} else if in.op.fused() && asFactor[in.arg[1]] == uses[in.arg[1]] {
			in.imm = byLane
		}
	}
}
