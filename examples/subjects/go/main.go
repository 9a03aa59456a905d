// A subject for idemlab: an idempotency middleware around a handler that the harness plays.
// To test your own library, change the lines marked YOUR LIBRARY.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// The status with which the harness tells the handler to throw.
const throw = 599

// A Transport by itself follows no redirect and has no timeout.
var harness = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}

func main() {
	// YOUR LIBRARY: set it up from the harness's variables.
	layer := NewIdempotency(Options{
		Store:     openStore(os.Getenv("IK_STORE")),
		Notifier:  openNotifier(os.Getenv("IK_NOTIFIER"), os.Getenv("IK_CHANNEL")),
		Scope:     func(request *http.Request) string { return request.Header.Get("x-scope") },
		Operation: "conformance",
		Lease:     milliseconds("IK_LEASE_MS"),
		Wait:      milliseconds("IK_WAIT_MS"),
		TTL:       milliseconds("IK_TTL_MS"),
	})
	// YOUR LIBRARY: put each request through it.
	server := &http.Server{Handler: recovering(layer.Wrap(http.HandlerFunc(application)))}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Println("listening", listener.Addr().(*net.TCPAddr).Port)
	go func() {
		if err := server.Serve(listener); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()
	<-terminated.Done()
	// Requests that are under way get to finish, and to store their responses.
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
}

// application asks the harness what to answer, and passes that on as it arrives.
func application(out http.ResponseWriter, request *http.Request) {
	if _, err := io.Copy(io.Discard, request.Body); err != nil {
		http.Error(out, "the body broke off", http.StatusBadRequest)
		return
	}
	id := request.Header.Get("x-request-id")
	if id == "" {
		out.Header().Set("content-type", "application/json")
		out.WriteHeader(http.StatusCreated)
		fmt.Fprint(out, "{}")
		return
	}
	// Not on the request's context: the work goes on when its client hangs up.
	call, err := http.NewRequest(http.MethodPost, os.Getenv("IK_HANDLER_URL"), nil)
	if err != nil {
		panic(err)
	}
	call.Header.Set("x-request-id", id)
	reply, err := harness.RoundTrip(call)
	if err != nil {
		panic(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == throw {
		panic("the harness said to throw")
	}
	for name, values := range reply.Header {
		out.Header()[name] = values
	}
	out.WriteHeader(reply.StatusCode)
	if _, err := io.Copy(flushing{out}, reply.Body); err != nil {
		panic(err)
	}
}

// flushing sends each write on at once, as a streaming application does.
type flushing struct{ out http.ResponseWriter }

func (f flushing) Write(chunk []byte) (int, error) {
	written, err := f.out.Write(chunk)
	if flusher, ok := f.out.(http.Flusher); ok {
		flusher.Flush()
	}
	return written, err
}

// recovering answers a panic with a 500.
func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				log.Print("a request failed: ", cause)
				out.WriteHeader(http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(out, request)
	})
}

func milliseconds(variable string) time.Duration {
	duration, err := time.ParseDuration(os.Getenv(variable) + "ms")
	if err != nil {
		log.Fatalf("%s: %v", variable, err)
	}
	return duration
}
