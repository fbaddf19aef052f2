// The same service as server.c, with a goroutine for each of its threads.
package main

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const accountCount, accountDepth, documentDepth, serverSeconds = 100000, 5, 9, 5

// An alarm wakes a goroutine through the network poller, as a request on a socket would.
// time.Sleep may be a millisecond late, which would count against Go's collector.
type alarm struct {
	descriptor uintptr
	file       *os.File
	rings      [8]byte
}

func newAlarm() *alarm {
	const clockMonotonic = 1
	descriptor, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK, 0)
	if errno != 0 {
		panic(errno)
	}
	return &alarm{descriptor: descriptor, file: os.NewFile(descriptor, "alarm")}
}

func (a *alarm) sleepUntil(due int64) {
	left := due - nowNs()
	if left <= 0 {
		return
	}
	once := [2]syscall.Timespec{1: syscall.NsecToTimespec(left)}
	_, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, a.descriptor, 0, uintptr(unsafe.Pointer(&once)), 0, 0, 0)
	if errno != 0 {
		panic(errno)
	}
	if _, err := a.file.Read(a.rings[:]); err != nil {
		panic(err)
	}
}

func buildWeighted(depth int) *node {
	if depth == 0 {
		return &node{nil, nil, 1, 1}
	}
	left, right := buildWeighted(depth-1), buildWeighted(depth-1)
	return &node{left, right, 2*depth + 1, 1}
}

func (n *node) weigh() int {
	if n == nil {
		return 0
	}
	return n.tag + n.left.weigh() + n.right.weigh()
}

func answer(accounts []*node, threads, rank int, seed *uint64) int {
	document, sum := buildWeighted(documentDepth), 0
	for i := range 8 {
		slot := &accounts[nextRandomOf(seed)%(accountCount/threads)*threads+rank]
		sum += (*slot).weigh()
		if i%2 == 1 {
			*slot = buildWeighted(accountDepth)
		}
	}
	return sum + document.weigh()
}

func server(threads, rate int) {
	each, periodNs := rate*serverSeconds/threads, 1_000_000_000/rate
	us := slices.Repeat([]float32{1}, each*threads)
	accounts := make([]*node, accountCount)
	for i := range accounts {
		accounts[i] = buildWeighted(accountDepth)
	}

	var checksum atomic.Int64
	var serving sync.WaitGroup
	firstDue := nowNs() + 50_000_000
	for rank := range threads {
		serving.Add(1)
		go func(rank int) {
			defer serving.Done()
			alarm, seed, sum := newAlarm(), uint64(rank+1), 0
			for i := range each {
				due := firstDue + int64((i*threads+rank)*periodNs)
				alarm.sleepUntil(due)
				sum += answer(accounts, threads, rank, &seed)
				us[rank*each+i] = float32(nowNs()-due) / 1e3
			}
			checksum.Add(int64(sum))
		}(rank)
	}
	serving.Wait()
	wallMs := float64(nowNs()-firstDue) / 1e6

	slices.Sort(us)
	n := len(us)
	fmt.Printf("workload=server threads=%d checksum=%d wall_ms=%.1f", threads, checksum.Load(), wallMs)
	fmt.Printf(" p50_us=%.1f p90_us=%.1f p99_us=%.1f", us[n/2], us[n-1-n/10], us[n-1-n/100])
	printLatency(us)
}
