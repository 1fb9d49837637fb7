<View>
  <Header value="$instructions"/>
  <Text name="text" value="$text"/>
  <Text name="question" value="$question"/>
  <Choices name="answer" toName="text" value="$options" choice="single-radio" showInline="true" required="true"/>
</View>
