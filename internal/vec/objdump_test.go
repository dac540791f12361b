package vec

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slope/slope/internal/ir"
)

var objdump = flag.Bool("objdump", false, "check encodings with x86_64-linux-gnu-objdump and aarch64-linux-gnu-objdump")

// textOnly is an encoder that leaves out the pool, and the padding before it.
type textOnly struct{ encoder }

func (e textOnly) finish() []byte {
	e.encoder.finish()
	if x, ok := e.encoder.(*x86); ok {
		return bytes.TrimRight(x.text, "\x00")
	}
	return bytes.TrimRight(e.encoder.(*neon).text, "\x00")
}

// disassemble returns the instructions of the functions, one to a line.
func disassemble(t *testing.T, funcs ...*Func) string {
	t.Helper()
	if !*objdump {
		t.Skip("needs -objdump")
	}
	var all []byte
	for _, f := range funcs {
		text, _, err := f.assemble(textOnly{f.target.newEncoder(f)})
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, text...)
	}
	path := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(path, all, 0o600); err != nil {
		t.Fatal(err)
	}
	tool := []string{"x86_64-linux-gnu-objdump", "-mi386:x86-64", "-Mintel"}
	if funcs[0].target == NEON {
		tool = []string{"aarch64-linux-gnu-objdump", "-maarch64"}
	}
	out, err := exec.Command(tool[0], append(tool[1:], "-D", "-bbinary", "--no-show-raw-insn", path)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	var listing strings.Builder
	for line := range strings.Lines(string(out)) {
		if _, text, ok := strings.Cut(line, ":\t"); ok {
			listing.WriteString(strings.Join(strings.Fields(text), " ") + "\n")
		}
	}
	return listing.String()
}

// Every kind of kernel decodes, stays within its instruction set, and leaves the reserved registers alone.
func TestDisassemblyIsClean(t *testing.T) {
	const x86Faults = `\(bad\)|\{bad\}|\.byte|\brsp\b|(?m:^\w+ r(bp|di),)`
	faults := map[*Target]string{
		AVX512: x86Faults,
		AVX2:   x86Faults + `|zmm|\bk\d|mm(1[6-9]|[23]\d)|BCST|evex`,
		NEON:   `undefined|udf|\.inst|\b[xw](18|2[789]|30)\b|\bsp\b`,
	}
	ends := map[*Target]string{AVX512: "vzeroupper\nret\n", AVX2: "vzeroupper\nret\n", NEON: "\nret\n"}
	onMachines(t, encoded, func(t *testing.T, m machine) {
		funcs := []*Func{transposeFunc(m, m.float()), tileFunc(m, 6, 2, 1, 64)}
		add := func(body func(*Func, []V) V, in ...column) {
			f, _ := mapFunc(m, body, in...)
			funcs = append(funcs, f)
		}
		eachOp(m, func(op ir.Op, d ir.DType) {
			if !portableOnly(op, d) {
				add(applying(op), operands(op, d)...)
			}
		})
		for _, from := range m.dtypes() {
			for _, to := range m.dtypes() {
				add(func(f *Func, x []V) V { return f.Reduce(ir.Max, f.Cast(x[0], to)) }, newColumn(from, 64))
			}
		}
		for seed := range uint64(20) {
			funcs = append(funcs, generate(m, seed).f)
		}
		for live, step := range indexSteps {
			for _, last := range indexLasts {
				funcs = append(funcs, indexFunc(m, m.int(), last, step, live))
			}
		}
		listing := disassemble(t, funcs...)
		if fault := regexp.MustCompile(`.*(` + faults[m.Target] + `).*`).FindString(listing); fault != "" {
			t.Errorf("found %q", fault)
		}
		if n := strings.Count(listing, ends[m.Target]); n != len(funcs) {
			t.Errorf("%d of %d functions end with %q", n, len(funcs), ends[m.Target])
		}
	})
}

// Each op is the instruction that the architecture's manual gives for it. A ? stands for s or d,
// and a * for d or q, by the width.
func TestMnemonics(t *testing.T) {
	const float, signed, unsigned = ir.Float32, ir.Int32, ir.Uint32
	cases := []struct {
		op     ir.Op
		dtype  ir.DType
		avx512 string
		avx2   string // for 8-byte lanes, after a slash where it differs
		neon   string
	}{
		{ir.Add, float, "vaddp?", "vaddp?", "fadd"}, {ir.Sub, float, "vsubp?", "vsubp?", "fsub"},
		{ir.Mul, float, "vmulp?", "vmulp?", "fmul"}, {ir.Div, float, "vdivp?", "vdivp?", "fdiv"},
		{ir.Max, float, "vmaxp?", "vmaxp?", "fmax"}, {ir.Min, float, "vminp?", "vminp?", "fmin"},
		{ir.Sqrt, float, "vsqrtp?", "vsqrtp?", "fsqrt"}, {ir.Exp, float, "vscalefp?", "vfnmadd231p?", "fmls"},
		{ir.Floor, float, "vrndscalep?", "vroundp?", "frintm"}, {ir.Ceil, float, "vrndscalep?", "vroundp?", "frintp"},
		{ir.Round, float, "vrndscalep?", "vroundp?", "frintn"}, {ir.Trunc, float, "vrndscalep?", "vroundp?", "frintz"},
		{ir.Eq, float, "vcmpeqp?", "vcmpeqp?", "fcmeq"}, {ir.Ne, float, "vcmpneqp?", "vcmpneqp?", "fcmeq"},
		{ir.Lt, float, "vcmplt_oqp?", "vcmplt_oqp?", "fcmgt"}, {ir.Le, float, "vcmple_oqp?", "vcmple_oqp?", "fcmge"},
		{ir.Add, signed, "vpadd*", "vpadd*", "add"}, {ir.Sub, signed, "vpsub*", "vpsub*", "sub"},
		{ir.Mul, signed, "vpmull*", "vpmulld/vpmuludq", "mul/umull"},
		{ir.Max, signed, "vpmaxs*", "vpmaxsd/vpcmpgtq", "smax/cmgt"}, {ir.Min, unsigned, "vpminu*", "vpminud/vpcmpgtq", "umin/cmhi"},
		{ir.And, signed, "vpand*", "vpand", "and"}, {ir.Or, signed, "vpor*", "vpor", "orr"}, {ir.Xor, signed, "vpxor*", "vpxor", "eor"},
		{ir.Shl, signed, "vpsllv*", "vpsllv*", "ushl"}, {ir.Shr, unsigned, "vpsrlv*", "vpsrlv*", "ushl"},
		{ir.Shr, signed, "vpsrav*", "vpsravd/vpsrlvq", "sshl"},
		{ir.Eq, signed, "vpcmpeq*", "vpcmpeq*", "cmeq"}, {ir.Lt, signed, "vpcmplt*", "vpcmpgt*", "cmgt"},
		{ir.Le, unsigned, "vpcmpleu*", "vpcmpgt*", "cmhs"}, {ir.Where, float, "vblendmp?", "vblendvps", "bsl"},
	}
	onMachines(t, encoded, func(t *testing.T, m machine) {
		wide := m.width / 8
		f, _ := mapFunc(m, func(f *Func, x []V) V { return f.Permute(x[0], make([]int, f.Lanes())) }, newColumn(m.float(), 64))
		if listing := disassemble(t, f); !regexp.MustCompile(`\n(vpermps [yz]mm|tbl v\d+\.16b, \{v\d+\.16b\}, v31)`).MatchString(listing) {
			t.Errorf("Permute is not one shuffle:\n%s", listing)
		}
		if m.laneFactors {
			listing := disassemble(t, tileFunc(m, 6, 2, 1, 64))
			if !regexp.MustCompile(`\nfmla v\d+\.(4s|2d), v\d+\.\w+, v\d+\.[sd]\[0\]`).MatchString(listing) || strings.Contains(listing, "ld1r") {
				t.Errorf("a tile does not multiply by elements:\n%s", listing)
			}
		}
		for _, c := range cases {
			names := strings.Split(map[*Target]string{AVX512: c.avx512, AVX2: c.avx2, NEON: c.neon}[m.Target], "/")
			want := strings.NewReplacer("?", "sd"[wide:wide+1], "*", "dq"[wide:wide+1]).Replace(names[wide%len(names)])
			f, _ := mapFunc(m, applying(c.op), operands(c.op, c.dtype+ir.DType(wide))...)
			if listing := disassemble(t, f); !regexp.MustCompile(`\n` + want + ` [zykv]`).MatchString(listing) {
				t.Errorf("%v of %v has no %s:\n%s", c.op, c.dtype, want, listing)
			}
		}
	})
}
