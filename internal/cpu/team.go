package cpu

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
)

// team is the threads that help one run at a time. Waking a thread takes longer than most
// phases do, so helpers spin for a while before they sleep. The caller never waits for one
// to wake: it takes any task that has not been started.
var team threads

// A helper with nothing to do stays awake this long after a run, and longer during one.
const (
	spinAfterRun  = time.Millisecond
	spinDuringRun = 20 * time.Millisecond
)

type threads struct {
	limit   atomic.Int32
	running atomic.Int32 // runs that could use the team
	hired   atomic.Bool
	hiring  atomic.Uint64 // how many times it has been dismissed
	caller  atomic.Uint64 // the whereabouts of the run that hired it
	_       [cacheLine]byte
	members atomic.Pointer[[]*member] // the caller is the first
	_       [cacheLine]byte

	// These belong to the run that has hired the team.
	size   int    // how many members it may use
	serial uint64 // of the phase
	given  uint64 // tasks, ever, less those that the caller ran itself
}

// A member's tasks are the same range in each phase of the same size, so data stays in its core's
// cache. All that passes between it and the caller is in one cache line, since each trip is slow.
type member struct {
	_      [cacheLine]byte
	tasks  atomic.Uint64 // the first in the low half, and the end in the high one
	done   atomic.Uint64 // tasks that its thread has ever finished
	asleep atomic.Bool
	// job may be read only by one who holds an unfinished task of this member.
	job  job
	wake chan struct{}
	_    [cacheLine]byte
	// fetching says that its thread may be reading the run's memory although it holds no task.
	fetching atomic.Bool
	_        [2*cacheLine - 4]byte // Go aligns whole cache lines
}

// A job is a phase on the buffers of one run.
type job struct {
	phase   *phase
	bases   *[]unsafe.Pointer
	serial  uint64
	members int
}

// SetThreads caps the threads that one run uses, and returns the old cap. With 0 there is none but GOMAXPROCS.
func SetThreads(n int) int { return int(team.limit.Swap(int32(max(n, 0)))) }

// Threads returns the number of threads that a run may use.
func Threads() int {
	if limit := int(team.limit.Load()); limit > 0 {
		return min(limit, runtime.GOMAXPROCS(0))
	}
	return runtime.GOMAXPROCS(0)
}

func (t *threads) enter() { t.running.Add(1) }

func (t *threads) leave(w *worker) {
	t.running.Add(-1)
	t.dismiss(w)
}

func (t *threads) dismiss(w *worker) {
	if !w.leads {
		return
	}
	w.leads = false
	w.ahead.forget()
	t.hiring.Add(1)
	for _, m := range t.list() {
		for m.fetching.Load() {
			runtime.Gosched()
		}
	}
	t.hired.Store(false)
}

// hire reports whether w has the team for its next phase. Other runs take their share of the cores first.
func (t *threads) hire(w *worker) bool {
	others := int(t.running.Load()) - 1
	if w.leads && others == 0 {
		return true
	}
	size := Threads() - others
	if size < 2 {
		t.dismiss(w)
		return false
	}
	if !w.leads && !t.hired.CompareAndSwap(false, true) {
		return false
	}
	w.leads, t.size = true, size
	w.shared = w.bases
	t.caller.Store(whereabouts())
	for members := t.list(); len(members) < size; members = t.list() {
		m := &member{wake: make(chan struct{}, 1)}
		t.members.Store(new(append(slices.Clip(members), m)))
		if len(members) > 0 {
			go t.help(m, len(members))
		}
	}
	return true
}

func (t *threads) list() []*member {
	if members := t.members.Load(); members != nil {
		return *members
	}
	return nil
}

// share runs ph on the team.
func (t *threads) share(w *worker, ph *phase) {
	t.serial++
	t.given += uint64(ph.tasks)
	all := t.list()
	members := all[:min(t.size, ph.tasks, 1+int(ph.cost/minThreadedPhase))]
	first := func(i int) int { return ph.tasks * i / len(members) }
	j := job{ph, &w.shared, t.serial, len(members)}
	for i, m := range slices.Backward(members) {
		m.job = j
		m.tasks.Store(uint64(first(i)) | uint64(first(i+1))<<32)
		if m.asleep.Load() && m.asleep.CompareAndSwap(true, false) {
			m.wake <- struct{}{}
		}
	}
	w.begin(ph)
	w.anticipate(&j, 0)
	run := func(task int) {
		ph.run(w, task)
		t.given--
	}
	for from, to := members[0].takeFirst(ph.cold != nil); from < to; from, to = members[0].takeFirst(ph.cold != nil) {
		for task := from; task < to; task++ {
			run(task)
		}
	}
	for spins := 0; ; spins++ {
		var done uint64
		for _, m := range all[1:] {
			done += m.done.Load()
		}
		if done == t.given {
			return
		}
		for i, m := range members[1:] {
			// A helper that is at work is left its last task, which it would do sooner, from its own cache.
			started := int(uint32(m.tasks.Load())) > first(i+1)
			for task, ok := m.takeLast(started && spins < patience); ok; task, ok = m.takeLast(started) {
				run(task)
			}
		}
		if w.ahead.pending() {
			w.ahead.fetch()
		} else if spins > patience {
			runtime.Gosched()
		}
	}
}

// patience is how many times the caller looks at the helpers before it supposes that one has lost its core.
const patience = 1 << 14

// takeFirst claims m's first task. If that is likely to be of a cold phase, it claims a
// third of them, since a claim waits for all the thread's loads and so empties its queue of them.
func (m *member) takeFirst(cold bool) (from, to int) {
	for {
		tasks := m.tasks.Load()
		first, end := int(uint32(tasks)), int(tasks>>32)
		n := min(end-first, 1)
		if cold {
			n = ceilDiv(end-first, 3)
		}
		if n == 0 || m.tasks.CompareAndSwap(tasks, tasks+uint64(n)) {
			return first, first + n
		}
	}
}

// takeLast claims m's last task for another thread, but not its only one if leaveOne is set.
func (m *member) takeLast(leaveOne bool) (int, bool) {
	for {
		tasks := m.tasks.Load()
		first, end := uint32(tasks), uint32(tasks>>32)
		if first == end || leaveOne && first+1 == end {
			return 0, false
		}
		if m.tasks.CompareAndSwap(tasks, tasks-1<<32) {
			return int(end - 1), true
		}
	}
}

func (t *threads) help(self *member, index int) {
	w := new(worker)
	var serial uint64
	var cold bool
	run := func(m *member, from, to int) {
		if m.job.serial != serial {
			serial, w.bases, cold = m.job.serial, *m.job.bases, m.job.phase.cold != nil
			w.begin(m.job.phase)
			w.anticipate(&m.job, index)
		}
		for task, ph := from, m.job.phase; task < to; task++ {
			ph.run(w, task)
		}
		self.done.Add(uint64(to - from))
	}
	for {
		for from, to := t.await(self); from < to; from, to = self.takeFirst(cold) {
			run(self, from, to)
		}
		members := t.list()
		for k := 1; k < len(members); k++ {
			m := members[(index+k)%len(members)]
			for self.isIdle() {
				task, ok := m.takeLast(true)
				if !ok {
					break
				}
				run(m, task, task+1)
			}
		}
		t.fetchWhileIdle(self, &w.ahead)
	}
}

// fetchWhileIdle reads ahead until m has a task. The run does not end meanwhile, since dismiss waits.
func (t *threads) fetchWhileIdle(m *member, a *lookahead) {
	if !a.pending() {
		return
	}
	m.fetching.Store(true)
	for a.pending() && m.isIdle() && t.hiring.Load() == a.hiring {
		a.fetch()
	}
	m.fetching.Store(false)
}

func (m *member) isIdle() bool {
	tasks := m.tasks.Load()
	return uint32(tasks) == uint32(tasks>>32)
}

// await returns m's next tasks.
func (t *threads) await(m *member) (from, to int) {
	for {
		for start := time.Now(); t.worthSpinning(time.Since(start)); runtime.Gosched() {
			for range 1 << 15 {
				if from, to = m.takeFirst(false); from < to {
					return from, to
				}
			}
			// There may be no work because this thread is in the caller's way.
			if t.hired.Load() {
				giveWay(t.caller.Load())
			}
		}
		m.asleep.Store(true)
		from, to = m.takeFirst(false)
		if from == to || !m.asleep.CompareAndSwap(true, false) {
			<-m.wake
		}
		if from < to {
			return from, to
		}
	}
}

func (t *threads) worthSpinning(idle time.Duration) bool {
	// Runs that go without the team need the cores for themselves.
	running := t.running.Load()
	return running <= 1 && idle < spinAfterRun || running == 1 && idle < spinDuringRun || idle < spinAfterRun/20
}
