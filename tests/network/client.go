// Prints what is at a URL, or with no argument the interfaces. It uses Go's own resolver and netlink code.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) > 1 {
		must(io.Copy(os.Stdout, must(http.Get(os.Args[1])).Body))
		return
	}
	for _, each := range must(net.Interfaces()) {
		fmt.Println(each.Name, must(each.Addrs()))
	}
}
