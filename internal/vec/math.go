package vec

import (
	"math"

	"github.com/slope/slope/internal/ir"
)

//go:generate python3 fit.py

// transcendental computes op on floats of the lanes' width. The programs count on fused
// multiply-adds, so the interpreter calls package math instead.
func (f *Func) transcendental(op ir.Op, a, b id) id {
	if f.target != Portable {
		switch op {
		case ir.Exp:
			return f.exp(a, 0)
		case ir.Expm1:
			return f.expm1(a)
		case ir.Tanh:
			return f.tanh(a)
		case ir.Erf:
			return f.erf(a)
		case ir.Log:
			return f.log(a, 0)
		case ir.Log1p:
			return f.log1p(a)
		case ir.Pow:
			return f.pow(a, b)
		case ir.Sin:
			return f.withSignOf(f.sin(f.abs(a), 0), a)
		case ir.Cos:
			return f.sin(f.abs(a), 1)
		case ir.Atan2:
			return f.atan2(a, b)
		}
	}
	return f.opImm(opMath, int(op), a, b)
}

// reduceLn2 splits x into n ln 2 + r, with parts floats of ln 2. The low bits of k hold n+bias.
func (f *Func) reduceLn2(x id, bias, parts int) (n, r, k id) {
	magic := f.float(f.format().magic() + float64(bias))
	k = f.fma(x, f.float(math.Log2E), magic)
	n, r = f.sub(k, magic), x
	for _, c := range f.format().ln2[:parts] {
		r = f.fnma(n, f.float(c), r)
	}
	return n, r, k
}

// exp returns e**(x+small), where small may be none.
func (f *Func) exp(x, small id) id {
	t := f.format()
	n, r, k := f.reduceLn2(f.clamp(x, f.float(-t.expLimit), f.float(t.expLimit)), 2*t.bias, 2)
	if small != 0 {
		r = f.add(r, small)
	}
	p := f.polynomial(r, append([]float64{1, 1}, t.exp...))
	if f.has(opFScale) {
		return f.op(opFScale, p, n)
	}
	// 2**n may be out of range, but its halves are not.
	half := f.opImm(opShrImm, 1, k)
	p = f.mul(p, f.opImm(opShlImm, t.fraction, half))
	return f.mul(p, f.opImm(opShlImm, t.fraction, f.op(opSub, k, half)))
}

// scaledExpm1 returns (e**x - 1) * 2**shift, for an x that keeps that in range.
func (f *Func) scaledExpm1(x id, shift, ln2Parts int) id {
	t := f.format()
	_, r, k := f.reduceLn2(x, t.bias+shift, ln2Parts)
	scale := f.opImm(opShlImm, t.fraction, k)
	return f.fma(f.fma(f.mul(r, r), f.polynomial(r, t.exp), r), scale, f.sub(scale, f.pow2(shift)))
}

func (f *Func) expm1(x id) id {
	half := f.scaledExpm1(f.clamp(x, f.float(-40), f.float(f.format().expm1Limit)), -1, 2)
	return f.where(f.less(f.abs(x), f.pow2(-60)), x, f.add(half, half))
}

// Tanh and erf flatten out faster than one float of ln 2 loses accuracy.

func (f *Func) tanh(x id) id {
	a := f.op(opFMin, f.float(20), f.abs(x))
	e := f.scaledExpm1(f.add(a, a), 0, 1)
	return f.withSignOf(f.div(e, f.add(e, f.float(2))), x)
}

func (f *Func) erf(x id) id {
	a := f.op(opFMax, f.float(-f.format().erfLimit), f.op(opOr, x, f.signBit()))
	e := f.scaledExpm1(f.fma(a, f.polynomial(a, f.format().erf), a), 0, 1)
	return f.withSignOf(f.abs(e), x)
}

// split returns the e and the m between √½ and √2 for which the positive x is m * 2**e.
func (f *Func) split(x id) (e, m id) {
	t := f.format()
	denormal, root := f.less(x, f.pow2(1-t.bias)), f.floatBits(math.Sqrt2/2)
	x = f.where(denormal, f.mul(x, f.pow2(t.fraction)), x)
	x = f.op(opAdd, x, f.bits(f.floatBits(1)-root))
	offset := t.magic() + float64(t.bias)
	e = f.op(opOr, f.opImm(opShrImm, t.fraction, x), f.float(t.magic()))
	e = f.sub(e, f.where(denormal, f.float(offset+float64(t.fraction)), f.float(offset)))
	return e, f.op(opAdd, f.op(opAnd, x, f.bits(1<<t.fraction-1)), f.bits(root))
}

// logAtEnds replaces y by the logarithm of x where x is zero, +Inf or NaN.
func (f *Func) logAtEnds(x, y id) id {
	return f.where(f.equal(x, f.int(0)), f.float(math.Inf(-1)), f.where(f.less(x, f.inf()), y, x))
}

// log returns log(x) + small, where small may be none.
func (f *Func) log(x, small id) id {
	t := f.format()
	e, m := f.split(x)
	// With g = m-1 and s = g/(m+1), log m is 2 atanh s, and 2s is g - sg.
	g := f.sub(m, f.float(1))
	s := f.div(g, f.add(m, f.float(1)))
	z := f.mul(s, s)
	low := f.mul(e, f.float(t.ln2[1]))
	if small != 0 {
		low = f.add(low, small)
	}
	low = f.fnma(s, f.fnma(z, f.polynomial(z, t.log), g), low)
	y := f.fma(e, f.float(t.ln2[0]), f.add(g, low))
	return f.where(f.less(x, f.int(0)), f.nan(), f.logAtEnds(x, y))
}

func (f *Func) log1p(x id) id {
	u := f.add(x, f.float(1))
	lost := f.sub(x, f.sub(u, f.float(1)))
	return f.where(f.equal(u, f.float(1)), x, f.log(u, f.div(lost, u)))
}

// fineLog returns the logarithm of a positive x as a sum, with a dozen more bits than a float has.
func (f *Func) fineLog(x id) (hi, lo id) {
	t, one := f.format(), f.float(1)
	e, m := f.split(x)
	g := f.sub(m, one)
	d, dLow := f.orderedSum(f.float(2), g)
	inverse := f.div(one, d)
	s := f.mul(g, inverse)
	sLow := f.mul(f.fnma(s, dLow, f.fnma(s, d, g)), inverse)

	z, zLow := f.exactProduct(s, s)
	cube, cubeLow := f.exactProduct(z, s)
	term, lo := f.exactProduct(cube, f.float(t.twoThirds[0]))
	lo = f.fma(f.fma(zLow, s, cubeLow), f.float(t.twoThirds[0]), lo)
	lo = f.fma(sLow, f.polynomial(z, []float64{2, 2, 2}), lo) // by the slope of 2 atanh
	lo = f.fma(cube, f.polynomial(z, append([]float64{t.twoThirds[1]}, t.fineLog...)), lo)

	hi, lost := f.orderedSum(f.add(s, s), term)
	whole, wholeLow := f.exactProduct(e, f.float(t.ln2[0]))
	hi, lostToo := f.orderedSum(whole, hi)
	return f.orderedSum(hi, f.add(lo, f.add(f.add(lost, lostToo), f.fma(e, f.float(t.ln2[1]), wholeLow))))
}

func (f *Func) pow(x, y id) id {
	t, one, zero := f.format(), f.float(1), f.int(0)
	size := f.abs(x)
	log, logLow := f.fineLog(size)
	hi, lo := f.exactProduct(y, log)
	p := f.variable(f.exp(hi, f.where(f.less(f.abs(hi), f.float(t.expLimit)), f.fma(y, logLow, lo), zero)))
	// As integers, the positive floats are in order, and the others are outside them.
	hugeY := f.op(opLe, f.pow2(t.bias), f.abs(y))
	outside := func(x id) id { return f.op(opULe, f.bits(f.floatBits(math.Inf(1))-1), f.op(opSub, x, f.int(1))) }
	f.rarely(f.op(opOr, outside(x), hugeY), func() {
		// A finite stand-in for an infinite y gives the same results, and 1 for x = -1.
		y := f.clamp(y, f.float(-math.Ldexp(1, t.bias)), f.pow2(t.bias))
		power := f.mul(y, f.logAtEnds(size, log))
		limit := f.where(f.less(power, zero), zero, f.where(f.equal(power, zero), one, f.add(power, f.inf())))
		q := f.where(f.op(opOr, outside(size), hugeY), limit, p)

		whole, half := f.equal(f.nearest(y), y), f.mul(y, f.float(0.5))
		odd := f.op(opAndNot, f.equal(f.nearest(half), half), whole)
		q = f.withSignOf(q, f.where(odd, x, zero))
		negative := f.op(opAnd, f.less(x, zero), f.less(size, f.inf()))
		q = f.where(f.op(opAndNot, whole, negative), f.nan(), q)
		f.set(p, f.where(f.op(opOr, f.equal(y, zero), f.equal(x, one)), one, q))
	})
	return f.snapshot(p)
}
