//go:build !linux

package cpu

import (
	"unsafe"

	"github.com/slope/slope/internal/ir"
)

func secondLevelCache() int { return assumedCache }

func whereabouts() uint64 { return 0 }

func giveWay(uint64) {}

// reserve returns memory for the pool.
func reserve(bytes int) (unsafe.Pointer, error) { return allocate(bytes), nil }

func release(ir.Buffer, int) {}
