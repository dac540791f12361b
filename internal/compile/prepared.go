package compile

import "github.com/slope/slope/internal/ir"

// Prepared is the Attr of a Call that takes one steady input and gives one result, in a body from [Target.Variant].
// It has no step: the back end asks for its row-major result as an [ir.Form] with this key.
type Prepared string

func isPrepared(f *ir.Func) bool {
	_, ok := f.Attr.(Prepared)
	return ok
}

// bodyOf returns what to inline for a Call of f on in, or nil if it stays a Call.
func (s *simplifier) bodyOf(f *ir.Func, in []*ir.Node) *ir.Graph {
	if isPrepared(f) || s.target.Keeps != nil && s.target.Keeps(f) {
		return nil
	}
	if s.target.Variant != nil && f.Attr != nil {
		if body := s.target.Variant(f, in); body != nil {
			return body
		}
	}
	return f.Body
}

// lowerPrepared gives the result of a Prepared Call its place among the plan's forms.
func (l *lowering) lowerPrepared(n *ir.Node) {
	l.forms = append(l.forms, n)
	result := l.results[n][0]
	l.views[result.ID] = View{Layout: ir.Dense(result.Type, nil), Slot: &Slot{Kind: Input, Index: n.In[0].Axis, Form: len(l.forms)}}
}
