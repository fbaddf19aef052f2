% Engraves a generated quartet with beams, slurs and dynamics.
\version "2.24.0"

bars = 32

% A bar of eight notes that depends only on the voice and the bar's number.
#(define (bar voice number octave)
   (define (note index)
     (let ((step (modulo (+ (* 3 number) (* index (+ 1 voice)) (quotient number 4)) 9)))
       (make-music 'NoteEvent
                   'duration (ly:make-duration 3)
                   'pitch (ly:make-pitch octave step (if (= (modulo (+ number index) 11) 0) 1/2 0))
                   'articulations
                   (case index
                     ((0) (list (make-span-event 'SlurEvent START)))
                     ((3) (list (make-span-event 'SlurEvent STOP)))
                     ((4) (list (make-music 'AbsoluteDynamicEvent
                                            'text (if (even? number) "p" "f"))))
                     (else '())))))
   (make-sequential-music (map note (iota 8))))

part =
#(define-music-function (voice octave) (integer? integer?)
   (make-sequential-music (map (lambda (number) (bar voice number octave)) (iota bars))))

\new StaffGroup <<
  \new Staff \part 0 0
  \new Staff \part 1 0
  \new Staff { \clef alto \part 2 #-1 }
  \new Staff { \clef bass \part 3 #-2 }
>>
