// Keeps 48 MiB on Go's heap, while goroutines with growing stacks call malloc through cgo.
package main

// #include <stdlib.h>
import "C"

var kept [][]byte

//go:noinline
func load() {
	block := make([]byte, 1<<20)
	for at := range block {
		block[at] = 1
	}
	kept = append(kept, block)
}

func descend(depth int) {
	if depth > 0 {
		descend(depth - 1)
	}
	C.free(C.malloc(100))
}

func main() {
	done := make(chan bool)
	for worker := 0; worker < 4; worker++ {
		go func() { descend(500); done <- true }()
	}
	for worker := 0; worker < 4; worker++ {
		<-done
	}
	for round := 0; round < 48; round++ {
		load()
	}
}
