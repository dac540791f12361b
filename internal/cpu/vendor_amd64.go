//go:build !purego

package cpu

import "encoding/binary"

// vendor returns the first four letters of the name of the processor's maker.
func vendor() uint32

var isAMD = vendor() == binary.LittleEndian.Uint32([]byte("AuthenticAMD"))
