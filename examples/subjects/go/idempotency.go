// The idempotency middleware: claim the key, then run, replay, wait or refuse.

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"io"
	"log"
	"net/http"
	"sync"
	"time"
)

const (
	firstGap      = 50 * time.Millisecond
	maxGap        = time.Second
	storeDeadline = 5 * time.Second
)

// Options configures the middleware. Notifier may be nil.
type Options struct {
	Store            Store
	Notifier         Notifier
	Scope            func(*http.Request) string
	Operation        string
	Lease, Wait, TTL time.Duration
}

// Idempotency runs a handler once for each key.
type Idempotency struct {
	Options
	// Each waiter's channel, with the identity that it waits on.
	waiters sync.Map
}

func NewIdempotency(options Options) *Idempotency {
	layer := &Idempotency{Options: options}
	if options.Notifier != nil {
		go keepListening(options.Notifier, layer.wake)
	}
	return layer
}

// wake wakes the waiters whose identity it matches. A waiter that is not asleep remembers it.
func (l *Idempotency) wake(matches func(identity string) bool) {
	l.waiters.Range(func(woken, identity any) bool {
		if matches(identity.(string)) {
			select {
			case woken.(chan struct{}) <- struct{}{}:
			default:
			}
		}
		return true
	})
}

// Wrap protects each request that has a key.
func (l *Idempotency) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if headers := request.Header.Values("idempotency-key"); headers != nil {
			l.answer(headers, request, next).send(out)
		} else {
			next.ServeHTTP(out, request)
		}
	})
}

func (l *Idempotency) answer(keyHeaders []string, request *http.Request, next http.Handler) *Response {
	key, ok := parseKey(keyHeaders)
	if !ok {
		return problem(400, "Malformed Idempotency-Key")
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return problem(400, "The body broke off")
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	token := make([]byte, 16)
	if _, err := rand.Read(token); err != nil {
		panic(err)
	}
	identity := digest(l.Scope(request), l.Operation, key)
	claim := Claim{identity, fingerprintOf(request, body), hex.EncodeToString(token), l.Lease, l.TTL}
	if instead := l.awaitTurn(claim); instead != nil {
		return instead
	}
	// A handler that panics leaves the key to its lease.
	response := &Response{Status: http.StatusOK, Headers: http.Header{}}
	next.ServeHTTP(response, request)
	l.finish(claim, response)
	return response
}

// awaitTurn gives what to answer, or nil when it is this request's turn to run.
func (l *Idempotency) awaitTurn(claim Claim) *Response {
	// Registered before the first claim, so that no wake falls between the two.
	woken := make(chan struct{}, 1)
	l.waiters.Store(woken, hex.EncodeToString(claim.Identity))
	defer l.waiters.Delete(woken)

	nextPoll, gap := time.Now(), firstGap
	deadline := nextPoll.Add(l.Wait)
	for {
		tried := time.Now()
		var record *Record
		err := callStore(func(ctx context.Context) (err error) {
			record, err = l.Store.Claim(ctx, claim)
			return err
		})
		switch {
		case err != nil:
			log.Print("could not claim: ", err)
			return problem(503, "The store is unavailable")
		case record == nil:
			return nil
		case !bytes.Equal(record.Fingerprint, claim.Fingerprint):
			return problem(422, "The key was used for another request")
		case record.Response != nil:
			record.Response.Headers.Set("idempotent-replayed", "true")
			return record.Response
		case !tried.Before(deadline):
			return problem(409, "The request is still running")
		}
		// A try that a wake caused leaves the schedule as it is.
		if !tried.Before(nextPoll) {
			nextPoll = tried.Add(gap)
			if gap *= 2; gap > maxGap {
				gap = maxGap
			}
		}
		if nextPoll.After(deadline) {
			nextPoll = deadline
		}
		select {
		case <-woken:
		case <-time.After(time.Until(nextPoll)):
		}
	}
}

// finish stores or frees, and then announces without waiting. The caller gets its response regardless.
func (l *Idempotency) finish(claim Claim, response *Response) {
	err := callStore(func(ctx context.Context) error {
		if response.Status == http.StatusTooManyRequests {
			return l.Store.Release(ctx, claim)
		}
		return l.Store.Complete(ctx, claim, response)
	})
	if err != nil {
		log.Print("could not store or release: ", err)
	}
	if l.Notifier != nil {
		go announce(l.Notifier, hex.EncodeToString(claim.Identity))
	}
}

// callStore tries a call twice, since the first try may find a dead connection.
func callStore(call func(context.Context) error) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), storeDeadline)
	defer cancel()
	err := call(ctx)
	if err != nil && time.Since(began) < storeDeadline/2 {
		return call(ctx)
	}
	return err
}
