// Goroutines that only signals can preempt, stacks that grow, faults that become panics, and a child.
package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
)

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func fault(pointer *int) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	return fmt.Sprint(*pointer)
}

func main() {
	var over int32
	var sum int64
	var group sync.WaitGroup

	runtime.GOMAXPROCS(2)
	for i := 0; i < 2; i++ {
		go func() {
			for atomic.LoadInt32(&over) == 0 {
			}
		}()
	}
	for i := 0; i < 100; i++ {
		group.Add(1)
		go func(n int) {
			defer group.Done()
			atomic.AddInt64(&sum, int64(depth(100*n)))
		}(i)
	}
	runtime.GC()
	group.Wait()
	atomic.StoreInt32(&over, 1)
	output, err := exec.Command("echo", "child").Output()
	fmt.Println(sum, fault(nil), string(output), err)
}
