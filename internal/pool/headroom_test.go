package pool

import (
	"runtime"
	"testing"
	"time"
)

func TestHeadroomLastsWhileSmallBuffersAreBusy(t *testing.T) {
	var h Headroom
	for _, buffers := range []int{10000, 0} {
		for i := 0; (h.held.Load() != nil) != (buffers > 0); i++ {
			if i == 1000 {
				t.Fatalf("with %d buffers between collections, held is %v", buffers, h.held.Load() != nil)
			}
			for range buffers {
				h.Count(1000)
			}
			runtime.GC()
			time.Sleep(time.Millisecond)
		}
	}
}
