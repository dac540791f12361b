package vec

// Interleave calls body for each number below n, and then has their instructions take turns. A processor looks only
// so far ahead, so it overlaps long chains of arithmetic better that way. The order is left as it is if
// one body depends on another.
func (f *Func) Interleave(n int, body func(i int)) {
	start, firstValue := len(f.code), id(len(f.values))
	independent, ends := true, make([]int, n)
	for i := range n {
		from, own := len(f.code), id(len(f.values))
		body(i)
		ends[i] = len(f.code) - start
		for _, in := range f.code[from:] {
			independent = independent && in.op != opStore && (in.dst == 0 || in.dst >= own)
			for _, x := range in.arg {
				independent = independent && (x < firstValue || x >= own || f.values[x].pattern != notConstant)
			}
		}
	}
	if n < 2 || !independent {
		return
	}
	old, next := append([]instr(nil), f.code[start:]...), append([]int{0}, ends...)
	for f.code = f.code[:start]; len(f.code) < start+len(old); {
		for i, end := range ends {
			// A loop or a conditional moves as a whole.
			for depth := 0; next[i] < end; {
				in := old[next[i]]
				if v := &f.values[in.dst]; in.dst != 0 && !v.mutable {
					v.def = int32(len(f.code))
				}
				f.code, next[i] = append(f.code, in), next[i]+1
				if in.op.opens() {
					depth++
				} else if in.op.closes() {
					depth--
				}
				if depth == 0 {
					break
				}
			}
		}
	}
}
