// Prints random numbers and the date.
package main

import (
	secure "crypto/rand"
	"fmt"
	"math/rand"
	"time"
)

func main() {
	bytes := make([]byte, 8)
	if _, err := secure.Read(bytes); err != nil {
		panic(err)
	}
	fmt.Printf("%x\n", bytes)
	fmt.Println(rand.New(rand.NewSource(time.Now().UnixNano())).Int63())
	fmt.Println(time.Now())
	fmt.Println(time.Now().UTC().Format(time.RFC3339Nano))
}
