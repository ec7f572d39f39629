// Fills its heap with records. Argument: GiB. It starts on a line of input, and prints the seconds that it took.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

const recordBytes = 1024

type record [recordBytes / 8]int

func main() {
	gibibytes, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready")
	fmt.Scanln()
	start := time.Now()
	var records []*record
	for len(records) < gibibytes<<30/recordBytes {
		added := new(record)
		for at := range added {
			added[at] = 31*len(records) + at
		}
		records = append(records, added)
	}
	fmt.Println(time.Since(start).Seconds())
}
