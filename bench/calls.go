// Times open+close as calls.c does, in a program that makes its own calls: calls-go MILLISECONDS NAME
package main

import (
	"fmt"
	"log"
	"os"
	"syscall"
	"time"
)

func openClose() {
	fd, err := syscall.Open("/usr/include/stdio.h", syscall.O_RDONLY, 0)
	if err == nil {
		err = syscall.Close(fd)
	}
	if err != nil {
		log.Fatal("open+close: ", err)
	}
}

func meanCostMicroseconds(duration time.Duration) float64 {
	start, done := time.Now(), 0
	for done == 0 || time.Since(start) < duration {
		for batch := done/16 + 1; batch > 0; batch-- {
			openClose()
			done++
		}
	}
	return time.Since(start).Seconds() * 1e6 / float64(done)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: calls-go MILLISECONDS NAME")
	}
	duration, err := time.ParseDuration(os.Args[1] + "ms")
	if err != nil {
		log.Fatal(err)
	}
	meanCostMicroseconds(duration / 10) // warms the caches
	fmt.Printf("%s %.4f\n", os.Args[2], meanCostMicroseconds(duration))
}
