package trace

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
)

// samples reads the attributes of JMeter's outermost httpSample elements. Those
// within one are its redirects and page resources.
type samples struct{ decoder *xml.Decoder }

func (s samples) place() string {
	line, _ := s.decoder.InputPos()
	return fmt.Sprint("line ", line)
}

func (s samples) next(visit visitor) error {
	for {
		token, err := s.decoder.Token()
		if element, ok := token.(xml.StartElement); ok && element.Name.Local == "httpSample" {
			for _, a := range element.Attr {
				visit([]byte(a.Name.Local), []byte(a.Value))
			}
			if err = s.decoder.Skip(); err == nil {
				return nil
			}
		}
		// The closing tag is missing until the test has ended.
		if broken, ok := errors.AsType[*xml.SyntaxError](err); errors.Is(err, io.EOF) || ok && broken.Msg == "unexpected EOF" {
			return io.EOF
		} else if err != nil {
			return fatal{err}
		}
	}
}
