;; Compiles Guile's own HTTP module, 2,000 lines with many macros, then loads the result and
;; parses headers with it.  The argument is the file to write.
(use-modules (system base compile))

(define output (cadr (command-line)))
(compile-file (%search-load-path "web/http.scm") #:output-file output)
(save-module-excursion (lambda () (load-compiled output)))

(define parse-header (module-ref (resolve-module '(web http) #f) 'parse-header))
(for-each (lambda (name text) (write (parse-header name text)) (newline))
          '(accept cache-control content-type range if-match)
          '("text/html;q=0.8, */*" "max-age=60, no-store" "text/plain; charset=utf-8"
            "bytes=0-99,200-" "\"one\", W/\"two\""))
