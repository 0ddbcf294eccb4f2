package trace

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"strings"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// hiddenAmpersand keeps references from the decoder. JMeter writes them for the
// control characters of a saved body, which XML forbids.
const hiddenAmpersand = '\ue000'

// samples reads the attributes of JMeter's results. Within an httpSample are its
// redirects and page resources. A sample that holds others is a transaction.
type samples struct{ decoder *xml.Decoder }

func newSamples(in io.Reader) entries {
	buffered := bufio.NewReader(transform.NewReader(in, runes.Map(func(r rune) rune {
		if r == '&' {
			return hiddenAmpersand
		}
		return r
	})))
	if start, _ := buffered.Peek(2); string(start) == "<?" { // the decoder refuses XML 1.1
		_, _ = buffered.ReadSlice('>') // an error comes again later
	}
	return samples{xml.NewDecoder(buffered)}
}

func (s samples) place() string {
	line, _ := s.decoder.InputPos()
	return fmt.Sprint("line ", line)
}

func (s samples) next(visit visitor) error {
	attributes, err := s.call()
	// The closing tag is missing until the test has ended.
	if broken, ok := errors.AsType[*xml.SyntaxError](err); errors.Is(err, io.EOF) || ok && broken.Msg == "unexpected EOF" {
		return io.EOF
	} else if err != nil {
		return fatal{err}
	}
	for _, a := range attributes {
		visit([]byte(a.Name.Local), []byte(html.UnescapeString(strings.ReplaceAll(a.Value, string(hiddenAmpersand), "&"))))
	}
	return nil
}

func (s samples) call() (innermost []xml.Attr, err error) {
	for {
		token, err := s.decoder.Token()
		switch element := token.(type) {
		case nil:
			return nil, err
		case xml.StartElement:
			switch element.Name.Local {
			case "httpSample":
				return element.Attr, s.decoder.Skip()
			case "sample":
				innermost = element.Attr
			}
		case xml.EndElement:
			if element.Name.Local == "sample" && innermost != nil {
				return innermost, nil
			}
		}
	}
}
