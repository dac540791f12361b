package tensor

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// store guards every Var. It is held only to start and end runs, never while they compute.
//
// A run sees one generation of its Vars. A compiled run knows them beforehand, and pins their
// versions when it starts. An eager run finds them out as it goes, so while it is open, writers
// leave it the values that they replace, and none overwrites a value in place.
var store struct {
	sync.Mutex
	changed sync.Cond
	eager   []*transaction

	// Those who have waited go before newcomers, or a training loop would shut them out for ever.
	asleep, woken int
	round         uint64
}

func init() { store.changed.L = &store }

// sleep waits for the next call of wake. The caller of either holds the lock.
func sleep() {
	store.asleep++
	for round := store.round; round == store.round; {
		store.changed.Wait()
	}
	if store.woken--; store.woken == 0 {
		store.changed.Broadcast()
	}
}

func wake() {
	if store.asleep > 0 {
		store.asleep, store.woken = 0, store.woken+store.asleep
		store.round++
		store.changed.Broadcast()
	}
}

// A transaction is one run's hold on Vars.
type transaction struct {
	born     uint64
	eager    bool
	seen     map[*Var]*version // an eager run's generation
	borrowed []*version
	claims   []*Var // the Vars that it is the writer of
}

var errNestedWrite = errors.New("a run waits to write a Var that the run around it also writes: use the outer run's Pass")

// await waits until blocker, which names a transaction in the way, returns nil. The caller holds the lock.
func await(ctx context.Context, blocker func() *transaction) error {
	if store.woken > 0 {
		store.changed.Wait()
	}
	if blocker() == nil {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		store.Lock()
		defer store.Unlock()
		wake()
	})()
	for tx := blocker(); tx != nil; tx = blocker() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if tx.eager && inEagerRun.depth() > 0 {
			return errNestedWrite
		}
		sleep()
	}
	return nil
}

// otherWriter returns a transaction other than tx that is the writer of one of vars, or nil.
func (tx *transaction) otherWriter(vars []*Var) *transaction {
	for _, v := range vars {
		if v.writer != nil && v.writer != tx {
			return v.writer
		}
	}
	return nil
}

// claim makes tx the writer of vars. The caller holds the lock, and has waited for other writers.
func (tx *transaction) claim(vars []*Var) {
	tx.claims = vars
	for _, v := range vars {
		v.writer = tx
	}
}

// release ends tx's turn as a writer. The caller holds the lock.
func (tx *transaction) release() {
	for _, v := range tx.claims {
		v.writer, v.overwriting = nil, false
	}
	if len(tx.claims) > 0 {
		wake()
	}
	tx.claims = nil
}

// publish makes next v's value. The caller holds the lock.
func (v *Var) publish(next *version, by *transaction) {
	old := v.current
	if next == old {
		old.forms.drop()
		return
	}
	// Runs that opened during an overwrite waited for it, and come after it.
	for _, tx := range store.eager {
		if tx != by && !v.overwriting && v.born < tx.born && tx.seen[v] == nil {
			tx.seen[v], old.shared = old, true
		}
	}
	v.current, v.spare = next, nil
	if !old.shared && old.pins == 0 && !next.shared {
		v.spare = old
		old.forms.drop()
	}
}

// beginEager opens an eager run, as the writer of claims.
func beginEager(ctx context.Context, claims []*Var) (*transaction, error) {
	tx := &transaction{eager: true, seen: map[*Var]*version{}}
	store.Lock()
	defer store.Unlock()
	if err := await(ctx, func() *transaction { return tx.otherWriter(claims) }); err != nil {
		return nil, err
	}
	tx.claim(claims)
	tx.born = serials.Add(1)
	store.eager = append(store.eager, tx)
	return tx, nil
}

// read returns v's value in an eager run's generation.
func (tx *transaction) read(v *Var) (*Tensor, varType) {
	store.Lock()
	defer store.Unlock()
	seen := tx.see(v)
	seen.shared = true
	return seen.tensor, v.typeOf(seen.tensor)
}

// borrow is read for a value that is not used once the run is over.
func (tx *transaction) borrow(v *Var) (*Tensor, varType) {
	store.Lock()
	defer store.Unlock()
	seen := tx.see(v)
	seen.pins++
	tx.borrowed = append(tx.borrowed, seen)
	return seen.tensor, v.typeOf(seen.tensor)
}

// see returns v's version in an eager run's generation. The caller holds the lock.
func (tx *transaction) see(v *Var) *version {
	// A writer that it waits for may fill in seen.
	for tx.seen[v] == nil && v.overwriting {
		sleep()
	}
	if tx.seen[v] == nil {
		tx.seen[v] = v.current
	}
	return tx.seen[v]
}

// giveBack ends the loans of borrow. The caller holds the lock.
func (tx *transaction) giveBack() {
	for _, seen := range tx.borrowed {
		seen.pins--
	}
	tx.borrowed = nil
}

// commit publishes an eager run's writes together. It publishes none, and
// returns false, if another run has changed one of updated since tx read it.
func (tx *transaction) commit(ctx context.Context, vars []*Var, values []*version, updated []*Var) (bool, error) {
	store.Lock()
	defer store.Unlock()
	// Waiting while holding claims could deadlock with a run that does the same.
	if len(tx.claims) > 0 {
		if tx.otherWriter(vars) != nil {
			return false, nil
		}
	} else if err := await(ctx, func() *transaction { return tx.otherWriter(vars) }); err != nil {
		return false, err
	}
	if slices.ContainsFunc(updated, func(v *Var) bool { return tx.seen[v] != v.current }) {
		return false, nil
	}
	tx.giveBack()
	for i, v := range vars {
		v.publish(values[i], tx)
	}
	return true, nil
}

// endEager closes an eager run.
func (tx *transaction) endEager() {
	store.Lock()
	defer store.Unlock()
	tx.release()
	tx.giveBack()
	store.eager = slices.DeleteFunc(store.eager, func(open *transaction) bool { return open == tx })
}
