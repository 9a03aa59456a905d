// The protocol's values: keys, responses, and the hashes that every server must compute alike.

package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var (
	quotedKey = regexp.MustCompile(`^"((?:[^"\\]|\\["\\])*)"$`)
	validKey  = regexp.MustCompile(`^[ -~]{1,255}$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	unstored  = map[string]bool{
		"connection": true, "content-length": true, "idempotent-replayed": true,
		"keep-alive": true, "transfer-encoding": true,
	}
)

// parseKey reads the Idempotency-Key headers, and says whether they are well formed.
func parseKey(headers []string) (string, bool) {
	key := strings.Join(headers, ", ")
	if quoted := quotedKey.FindStringSubmatch(key); quoted != nil {
		key = unescape.Replace(quoted[1])
	} else if strings.HasPrefix(key, `"`) || strings.Contains(key, ",") {
		return "", false
	}
	return key, validKey.MatchString(key)
}

// digest is SHA-256 over fields, each with its length in front.
func digest(fields ...string) []byte {
	hash := sha256.New()
	for _, field := range fields {
		hash.Write(binary.BigEndian.AppendUint32(nil, uint32(len(field))))
		hash.Write([]byte(field))
	}
	return hash.Sum(nil)
}

// fingerprintOf takes the target as it comes, since the harness sends it in normal form.
func fingerprintOf(request *http.Request, body []byte) []byte {
	// An empty field has the same bytes as a count of no headers.
	return digest(request.Method, request.RequestURI, "", string(body))
}

// Response is a whole response. As an http.ResponseWriter, it records a handler's.
type Response struct {
	Status  int
	Headers http.Header
	Body    []byte
}

func (r *Response) Header() http.Header    { return r.Headers }
func (r *Response) WriteHeader(status int) { r.Status = status }

func (r *Response) Write(chunk []byte) (int, error) {
	r.Body = append(r.Body, chunk...)
	return len(chunk), nil
}

func (r *Response) send(out http.ResponseWriter) {
	for name, values := range r.Headers {
		out.Header()[name] = values
	}
	out.WriteHeader(r.Status)
	// It fails only if the client has left.
	_, _ = out.Write(r.Body)
}

func problem(status int, title string) *Response {
	body := fmt.Sprintf(`{"status":%d,"title":%q}`, status, title)
	return &Response{status, http.Header{"Content-Type": {"application/problem+json"}}, []byte(body)}
}

// encodeHeaders gives JSON pairs, in which each byte of a value is the character with that number.
func encodeHeaders(headers http.Header) string {
	pairs := [][2]string{}
	for name, values := range headers {
		for _, value := range values {
			characters := make([]rune, len(value))
			for at := range characters {
				characters[at] = rune(value[at])
			}
			if name := strings.ToLower(name); !unstored[name] {
				pairs = append(pairs, [2]string{name, string(characters)})
			}
		}
	}
	text, _ := json.Marshal(pairs) // Strings always have a JSON form.
	return string(text)
}

func decodeResponse(status int, headers, body []byte) (*Response, error) {
	var pairs [][2]string
	err := json.Unmarshal(headers, &pairs)
	response := &Response{status, http.Header{}, body}
	for _, pair := range pairs {
		var value []byte
		for _, character := range pair[1] {
			value = append(value, byte(character))
		}
		response.Headers.Add(pair[0], string(value))
	}
	return response, err
}
